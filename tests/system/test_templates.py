"""Zones start as private copies of a booted kernel, and give back the memory that they free."""
import contextlib
import io
import json
import tarfile

import pytest

import zones
from alcove_lab import images

MIB = 1 << 20
COPY = "alcove: started as a copy of a template"
ROOTS = "/etc/ssl/certs/ca-certificates.crt"
MAX_SIZES = 6
STARTS_TO_EARN = 3


def host(lab):
    """Also waits for a template that is being made."""
    return json.loads(lab.check("alcove", "host", "info", "--json").stdout)


def is_copy(lab, *options):
    with zones.named(lab, "origin") as zone:
        lab.check("alcove", "run", "--name", "origin", *options, "busybox", "true")
        return COPY in zone.console()


def test_a_zone_is_a_copy_unless_it_asks_to_boot(lab):
    host(lab)
    is_copy(lab)
    assert is_copy(lab)
    assert not is_copy(lab, "--cold")


def test_a_new_size_boots_once_and_its_copies_have_that_size(lab):
    options = ["-m", "200m", "--cpus", "2"]
    host(lab)
    assert not is_copy(lab, *options)
    with zones.started(lab, "sized", *options) as zone:
        assert COPY in zone.console()
        assert zone.sh("taskset 2 cut -d' ' -f39 /proc/self/stat") == "1"
        assert 160 * MIB < int(zone.sh("cat /sys/fs/cgroup/memory.max")) < 200 * MIB


def test_copies_share_no_identity_and_no_writes(lab):
    script = ("hostname; cat /proc/sys/kernel/random/boot_id; head -c16 /dev/urandom | md5sum;"
              "grep stack /proc/self/maps; test ! -e /mark; touch /mark")
    outputs = [lab.check("alcove", "run", "--rm", "busybox", "sh", "-ec", script).text
               for _ in range(10)]
    assert len({line for output in outputs for line in output.splitlines()}) == 40


def test_a_copy_of_an_old_template_has_the_present_time(lab):
    host(lab)
    lab.sh("date -s '+1 day'")
    try:
        before, zone, after = lab.sh("date +%s; alcove run --rm busybox date +%s; date +%s").split()
    finally:
        lab.sh("date -s '-1 day'")
    assert int(before) - 1 <= int(zone) <= int(after)


@contextlib.contextmanager
def loaded(lab, name, archive):
    lab.check("alcove", "image", "load", "-t", name, stdin=archive)
    try:
        yield name
    finally:
        lab.run("alcove", "image", "rm", name)


def earn_template(lab, image, *options, script="true"):
    before = host(lab)["templates"]
    for _ in range(STARTS_TO_EARN):
        assert host(lab)["templates"] == before
        lab.check("alcove", "run", "--rm", *options, image, "sh", "-ec", script)
    assert host(lab)["templates"] == before + 1


def reads_to_start(lab, image):
    with zones.started(lab, "reader", image=image, command=["sleep", "1000"]) as zone:
        zone.exec("true")
        return json.loads(lab.sh("alcove stats --json reader"))[0]["disk_read_bytes"]


def test_an_image_earns_a_template_that_has_nothing_of_its_workloads_and_goes_with_it(lab):
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        images.add_entry(archive, "own", b"often")
    host(lab)
    with loaded(lab, "often", images.busybox_with(layer.getvalue())) as image:
        cold_bytes = reads_to_start(lab, image)
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
        before = host(lab)
        earn_template(lab, image, script="echo spoilt >/own; rm /bin/vi")
        assert before["template_bytes"] < host(lab)["template_bytes"]
        assert reads_to_start(lab, image) < cold_bytes / 3
        assert lab.sh(f"alcove run --rm {image} sh -c 'cat /own; ls /bin/vi'") == "often/bin/vi"
        assert lab.run("alcove", "run", "--rm", "busybox", "cat", "/own").code == 1
        with zones.started(lab, "parent", image=image) as zone, zones.named(lab, "child") as child:
            zone.sh("echo changed >/own")
            lab.check("alcove", "fork", "--name", child.name, zone.name)
            assert child.sh("cat /own") == "changed"
    lab.wait_for(f"[ $(alcove host info --json | jq .templates) = {before['templates']} ]")


def test_images_that_share_their_files_share_no_template(lab, tmp_path):
    def archive(variable):
        images.write_oci_archive(tmp_path / "image", "twin", [images.busybox_layer()],
                                 {"Env": [images.SEARCH_PATH, variable]})
        return (tmp_path / "image").read_bytes()

    with loaded(lab, "one", archive("KEY=1")) as one, loaded(lab, "two", archive("KEY=2")) as two:
        earn_template(lab, one)
        earn_template(lab, two)


@pytest.mark.parametrize("own", [b"", b"the image's roots"], ids=["no bundle", "a bundle"])
def test_a_template_for_secrets_has_todays_roots_and_nobodys_ca(lab, own):
    def read_bundles():
        script = f"cat /run/alcove/zone-ca.pem; echo @; cat {ROOTS}; echo @; cat $SSL_CERT_FILE"
        ca, store, named = lab.check("alcove", "run", "--rm", *options, image, "sh", "-c",
                                     script + "; echo @").stdout.split(b"@\n")[:3]
        assert store == named and store.endswith(ca)
        return ca, store.removesuffix(ca).strip()

    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        images.add_entry(archive, ROOTS[1:] if own else "nothing", own)
    options = ["--secret", "KEY"]
    lab.sh(f"cp {ROOTS} /tmp/roots; echo made-up-value | alcove secret set KEY --host a.test")
    try:
        with loaded(lab, "trusting", images.busybox_with(layer.getvalue())) as image:
            earn_template(lab, image, *options)
            cas, roots = zip(*(read_bundles() for _ in range(3)))
            assert len(set(cas)) == 3
            assert set(roots) == {own or lab.check("cat", ROOTS).stdout.strip()}
            lab.sh(f"echo newer >{ROOTS}")
            assert read_bundles()[1] == (own or b"newer")
    finally:
        lab.sh(f"cp /tmp/roots {ROOTS}; alcove secret rm KEY")


def test_a_zone_with_volumes_is_a_copy_and_cannot_write_a_read_only_one(lab):
    mounts = ["-v", "written:/w", "-v", "kept:/k:ro"]
    host(lab)
    try:
        lab.sh("alcove run --rm -v kept:/k busybox sh -c 'echo old >/k/file'")
        for _ in range(STARTS_TO_EARN + 1):
            with zones.started(lab, "mounting", "--privileged", *mounts) as zone:
                assert COPY in zone.console()
                zone.sh("cat /k/file >>/w/file; blockdev --setrw /dev/vdd")
                for disk in "vdd", "vde":
                    assert zone.exec("dd", "if=/dev/zero", f"of=/dev/{disk}", "count=8",
                                     "conv=fsync").code
                assert zone.exec("dd", "if=/dev/vde", "count=1").stdout == b""
                zone.await_idle()
                lab.check("alcove", "stop", zone.name)
            host(lab)
        assert lab.check("alcove", "run", "--rm", *mounts, "busybox", "cat", "/w/file",
                         "/k/file").text.split() == ["old"] * (STARTS_TO_EARN + 2)
    finally:
        lab.run("alcove", "volume", "rm", "written", "kept")


def test_freed_memory_goes_back_to_the_pool(lab):
    with zones.started(lab, "breathing", "--shm-size", "256m") as zone:
        zone.sh("dd if=/dev/zero of=/dev/shm/big bs=1M count=200")
        full = zone.inspect()["resident_bytes"]
        assert full > 200 * MIB
        zone.sh("rm /dev/shm/big")
        lab.wait_for(f"[ $(alcove inspect breathing | jq .resident_bytes) -lt {full - 180 * MIB} ]")
        script = "seq 300000 >/dev/shm/again; seq 300000 | cmp - /dev/shm/again && echo same"
        assert zone.sh(script) == "same"


def test_a_new_init_replaces_the_templates_under_running_copies(lab):
    with zones.started(lab, "older") as zone:
        host(lab)
        lab.sh("cd /usr/lib/alcove; cp -p alcove-init new; mv new alcove-init")
        assert not is_copy(lab)
        assert is_copy(lab)
        assert zone.sh("ls /bin | grep -x vi") == "vi"
    lab.wait_for("[ $(alcove host info --json | jq .templates) = 1 ]")


@pytest.mark.slow
def test_the_templates_are_bounded(lab):
    for size in range(64, 64 + MAX_SIZES + 1):
        is_copy(lab, "-m", f"{size}m")
        host(lab)
    assert host(lab)["templates"] == MAX_SIZES
    assert not is_copy(lab, "-m", "64m")
