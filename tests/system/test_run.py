"""From an image to a running zone and back, leaving nothing behind."""
import pytest

import zones
from agent_checks import ask, assert_refused, leaving_nothing, read_until, running
from alcove_lab import images

CYCLE = """
alcove run --rm busybox true
alcove run --rm busybox nosuch 2>/dev/null || [ $? = 127 ]
exec {output}< <(exec alcove run --rm --init busybox sh -c 'echo up; exec sleep 1000')
read -r -u $output && kill -INT $! && { wait $! || [ $? = 130 ]; }
exec {output}<&-
alcove rm -f "$(alcove run -d busybox sleep 1000)"
"""


def test_a_container_runs_in_a_kernel_of_its_own(lab):
    release = lab.check("alcove", "run", "--rm", "--cold", "busybox", "uname", "-r").text
    assert release.startswith("6.12.")
    assert release != lab.check("uname", "-r").text


def test_debian_runs_python_on_two_cpus(lab, debian_image):
    script = """if True:
        import multiprocessing, os
        def work(cpu):
            os.sched_setaffinity(0, {cpu})
            return sum(range(1000)), int(open("/proc/self/stat").read().split()[38])
        print(multiprocessing.Pool(2).map(work, range(os.cpu_count())))
    """
    result = lab.check("alcove", "run", "--rm", "--cpus=2", debian_image, "python3", "-c", script)
    assert result.text == "[(499500, 0), (499500, 1)]"


def test_eight_zones_run_at_once_and_give_their_memory_back(lab):
    with leaving_nothing(lab):
        free_bytes = ask(lab, "host", "info", "--json")["pool_free_bytes"]
        ids = lab.sh("seq 8 | xargs -P8 -I{} alcove run -d busybox sleep 1000", timeout=300).split()
        try:
            boot_ids = {zones.Zone(lab, id).sh("cat /proc/sys/kernel/random/boot_id") for id in ids}
            info = ask(lab, "host", "info", "--json")
        finally:
            lab.check("alcove", "rm", "-f", *ids)
    assert len(boot_ids - {lab.sh("cat /proc/sys/kernel/random/boot_id")}) == 8
    assert info["zones"] == 8
    assert info["pool_free_bytes"] < free_bytes


@pytest.mark.parametrize("arguments, cause", [
    (["registry.invalid/nosuch"], "no such image: 'registry.invalid/nosuch'"),
    (["--pull", "never", "nosuch"], "nosuch"),
    (["-m", "1t", "busybox"], "asks for 1 TiB of memory"),
    (["--cpus", "33", "busybox"], "asks for 33 CPUs"),
    (["--cpus", "0", "busybox"], "cpus: must be from"),
    (["--disk", "1k", "busybox"], "disk must be from"),
    (["--entrypoint", "", "busybox"], "no command"),
    (["--network", "host", "busybox"], "gateway")])
def test_what_cannot_be_run_is_refused(lab, arguments, cause):
    with leaving_nothing(lab):
        assert_refused(lab.run("alcove", "run", *arguments), 125, cause)


def test_a_detached_command_that_cannot_start_fails_the_run(lab):
    with leaving_nothing(lab):
        assert_refused(lab.run("alcove", "run", "-d", "--rm", "busybox", "nosuch"), 127, "nosuch")


def test_options_reach_the_workload(lab):
    lab.write("/tmp/env", b"\xef\xbb\xbfA=file\r\n# note\r\nB=file\r\nC=last")
    script = 'echo "$A $B $C $D $(hostname) $(grep db /etc/hosts)"'
    result = lab.check("env", "D=own", "alcove", "run", "--rm", "-eB=flag", "--env-file=/tmp/env",
                       "-e", "D", "-h", "box", "--add-host", "db:192.0.2.1", "--network=none",
                       "--isolation=shared", "--kernel", "/usr/lib/alcove/zone-kernel",
                       "--entrypoint", "sh", "busybox", "-c", script)
    assert result.text == "file flag last own box 192.0.2.1\tdb"


def test_one_of_ten_parallel_creates_gets_the_name(lab):
    with leaving_nothing(lab), zones.named(lab, "prize"):
        result = lab.run("sh", "-c", "seq 10 | xargs -P10 -n1 alcove create --name prize busybox")
        assert len(result.stdout.split()) == 1
        assert result.stderr.count(b"the name 'prize' is taken") == 9


def test_a_zone_is_removed_though_its_client_was_killed(lab):
    with leaving_nothing(lab), zones.named(lab, "orphan") as zone:
        with running(lab, "alcove", "run", "--rm", "--name", "orphan", "busybox", "sh", "-c",
                     "echo up; until [ -e /done ]; do sleep 0.1; done") as client:
            read_until(client, b"up\n")
        lab.wait_for("! pgrep -x alcove")
        zone.exec("touch", "/done")
        lab.wait_for("alcove inspect orphan 2>&1 | grep 'no such zone'")


@pytest.mark.parametrize("rounds", [1, pytest.param(50, marks=pytest.mark.slow)])
def test_mixed_cycles_leak_nothing(lab, rounds):
    with leaving_nothing(lab):
        for _ in range(rounds):
            lab.sh(CYCLE)


@pytest.mark.slow
def test_twenty_parallel_runs_of_a_new_image_all_succeed(lab):
    lab.check("alcove", "image", "load", "-t", "fresh", "/usr/share/alcove-lab/busybox.tar")
    with leaving_nothing(lab):
        numbers = lab.sh("seq 20 | xargs -P20 -n1 alcove run --rm fresh echo", timeout=900)
    lab.check("alcove", "image", "rm", "fresh")
    assert sorted(map(int, numbers.split())) == list(range(1, 21))


def test_an_image_outlasts_its_name_while_a_zone_uses_it(lab, tmp_path):
    images.write_oci_archive(tmp_path / "image.tar", "ignored", [images.busybox_layer()],
                             {"Cmd": ["echo", "kept"], "Labels": {"from": "image"}})
    lab.check("alcove", "image", "load", "-t", "brief", stdin=(tmp_path / "image.tar").read_bytes())
    assert "brief" in lab.check("alcove", "image", "ls").text
    with zones.named(lab, "user") as zone:
        lab.check("alcove", "create", "--name", "user", "-l", "own=1", "brief")
        assert zone.inspect()["labels"] == {"from": "image", "own": "1"}
        lab.run("alcove", "image", "rm", "brief")
        lab.check("alcove", "image", "prune")
        assert lab.check("alcove", "start", "-a", "user").text == "kept"
    lab.run("alcove", "image", "rm", "brief")
    lab.check("alcove", "image", "prune")
    assert not [image for image in ask(lab, "image", "ls", "--json") if "brief" in image["name"]]
    assert_refused(lab.run("alcove", "create", "--pull=never", "brief"), 125, "brief")


def test_the_host_describes_itself(lab, pytestconfig):
    info = ask(lab, "host", "info", "--json")
    assert info["backend"] == {"amd": "svm", "intel": "vmx"}[pytestconfig.getoption("lab_cpu")]
    assert (info["abi_version"], info["zones"]) == (2, 0)
    assert info["counters"]["hypercalls"] > 0
    assert isinstance(info["iommu"], bool)
    assert 0 < info["pool_free_bytes"] <= info["pool_bytes"]
    assert info["backend"] in lab.check("alcove", "host", "info").text
    first_line = lab.check("alcove", "host", "log").text.splitlines()[0]
    assert first_line and first_line in lab.log()
    assert "alcove-agent" in lab.check("alcove", "version").text
