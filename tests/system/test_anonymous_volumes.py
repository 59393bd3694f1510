"""An image's VOLUME and -v PATH give volumes that only rm -v, --rm and volume prune remove."""
import pytest

import zones
from agent_checks import ask, assert_refused
from alcove_lab import images


def volumes(lab):
    return set(lab.sh("alcove volume ls -q").split())


def volumes_of(zone):
    return {mount["target"]: mount["volume"] for mount in zone.inspect()["config"]["mounts"]}


@pytest.fixture(scope="module")
def image(lab, tmp_path_factory):
    archive = tmp_path_factory.mktemp("image") / "stateful.tar"
    config = {"Cmd": ["true"], "Env": [images.SEARCH_PATH], "Volumes": {"/etc": {}, "/db": {}}}
    images.write_oci_archive(archive, "stateful", [images.busybox_layer()], config)
    lab.check("alcove", "image", "load", "-t", "stateful", stdin=archive.read_bytes())
    yield "stateful"
    lab.check("alcove", "image", "rm", "stateful")


@pytest.fixture
def before(lab):
    """The volumes that were there, and are the only ones afterwards."""
    names = volumes(lab)
    yield names
    if left := volumes(lab) - names:
        lab.check("alcove", "volume", "rm", *left)


def test_an_images_volume_outlives_rm_until_it_is_pruned(lab, image, before):
    lookalike = "a" * 64
    with zones.named(lab, "first") as zone:
        lab.check("alcove", "run", "--name=first", "--read-only", image, "sh", "-ec",
                  "grep root /etc/passwd; echo kept >/db/row")
        lab.sh(f"alcove volume create {lookalike}")
        assert lab.sh("alcove volume prune") == ""
        own = volumes_of(zone)
    assert volumes(lab) - before == {own["/db"], own["/etc"], lookalike}
    assert lab.sh(f"alcove run --rm -v {own['/db']}:/old busybox cat /old/row") == "kept"
    assert set(lab.sh("alcove volume prune").split()) == set(own.values())
    assert volumes(lab) - before == {lookalike}


def test_rm_v_takes_only_anonymous_volumes_that_no_other_zone_names(lab, image, before):
    with zones.named(lab, "owner") as owner, zones.named(lab, "guest"):
        lab.sh(f"alcove create --name owner --disk 32m -v named:/db -v /lent -v /own "
               f"--tmpfs /etc {image}")
        own = volumes_of(owner)
        assert own.keys() == {"/db", "/lent", "/own"} and own["/db"] == "named"
        listed = {each["name"]: each for each in ask(lab, "volume", "ls", "--json")}
        assert (listed[own["/own"]]["size_bytes"], listed[own["/own"]]["anonymous"]) == (
            32 << 20, True)
        lab.sh(f"alcove create --name guest -v {own['/lent']}:/lent busybox; alcove rm -v owner")
    assert volumes(lab) - before == {"named", own["/lent"]}


def test_a_disposable_or_failed_run_leaves_no_volume(lab, image, before):
    assert lab.sh(f"alcove run --rm -v /extra {image} grep -cE ' /(db|extra) ' /proc/mounts") == "2"
    assert_refused(lab.run("alcove", "run", "--kernel=/dev/null", image), 125, "regular file")
    crowd = [f"-v/{number}" for number in range(7)]
    assert_refused(lab.run("alcove", "run", *crowd, image), 125, "would be one more")
    assert volumes(lab) == before
