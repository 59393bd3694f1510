"""A kernel in bad faith against the real VMM, and the limits on a zone's share of the host."""
import time

import pytest

import zones
from agent_checks import assert_refused, settings

PLACEHOLDER = b"the misdeed's name"
MIB = 1 << 20


@pytest.fixture(scope="module")
def neighbour(lab):
    """A function that checks the memory of a zone that runs meanwhile."""
    with zones.started(lab, "bystander") as zone:
        digest = zone.sh("head -c 4000000 /dev/urandom > /dev/shm/kept; md5sum /dev/shm/kept")
        yield lambda: zone.sh("md5sum /dev/shm/kept") == digest


def hostile_kernel(lab, misdeed):
    code = (lab.build / "guests/kernels/hostile.bin").read_bytes()
    code = code.replace(PLACEHOLDER, misdeed.encode().ljust(len(PLACEHOLDER), b"\0"))
    lab.write("/tmp/hostile", zones.kernel_of(code.ljust(MIB // 4, b"\0"), address=MIB))
    return ["--kernel", "/tmp/hostile", "--name", "hostile"]


@pytest.mark.parametrize("misdeed, causes", [
    ("loop", ["has a loop"]), ("wild next", ["descriptor that it does not have"]),
    ("wrapping buffer", ["buffer outside RAM"]), ("too many", ["more buffers than it holds"]),
    ("ring outside", ["lies outside RAM"]), ("race", ["buffer outside RAM", "triple fault"]),
])
def test_a_corrupt_ring_ends_only_its_own_zone(lab, neighbour, misdeed, causes):
    with zones.named(lab, "hostile") as zone:
        result = lab.run("alcove", "run", "--cpus", "2", *hostile_kernel(lab, misdeed), "busybox")
        assert result.code == 125 and any(cause in result.stderr.decode() for cause in causes)
        assert ("honest request was served" in zone.console()) == (misdeed != "ring outside")
    assert neighbour()


# A throttle is a floor on the time, which no slow machine can break. One second's worth is free.
@pytest.mark.parametrize("misdeed, rate, lines_a_second", [
    ("console", "console_bytes=810", 10), ("storm", "device_accesses=202", 2)])
def test_a_flood_is_held_to_its_rate(lab, neighbour, misdeed, rate, lines_a_second):
    with zones.named(lab, "hostile") as zone:
        lab.check("alcove", "create", "--rate", rate, *hostile_kernel(lab, misdeed), "busybox")
        began = time.monotonic()
        with lab.popen("alcove", "start", "hostile"):
            lab.wait_for(f"[ $(alcove logs --console hostile | wc -l) -gt {4 * lines_a_second} ]")
            lines = zone.console().count("\n")
            assert lines <= (time.monotonic() - began + 2) * lines_a_second
            assert neighbour()
            lab.check("alcove", "rm", "-f", "hostile")


@pytest.mark.parametrize("rate, blocks", [("disk_operations=50", "bs=4k count=250"),
                                          ("disk_bytes=4m", "bs=1M count=20")])
def test_a_disk_is_held_to_its_rate(lab, rate, blocks):
    with zones.started(lab, "throttled", "--rate", rate) as zone:
        began = time.monotonic()
        zone.sh(f"dd if=/dev/zero of=/file {blocks} oflag=direct")
        assert time.monotonic() - began >= 4


def test_a_host_directory_and_the_disk_share_one_rate(lab):
    with zones.started(lab, "throttled", "--rate", "disk_bytes=4m", "-v", "/var/tmp:/host") as zone:
        began = time.monotonic()
        zone.sh("for file in /file /host/throttled; do "
                "dd if=/dev/zero of=$file bs=1M count=10 oflag=direct & done; wait; rm $file")
        assert time.monotonic() - began >= 4


def test_an_unknown_rate_is_refused(lab):
    assert_refused(lab.run("alcove", "run", "--rate", "disk_byte=1m", "busybox"), 125, "rate")
    assert_refused(lab.run("alcove", "run", "--rate", "disk_ops=1", "busybox"), 125, "disk_ops")


def test_a_dedicated_zone_has_its_core_to_itself(lab, neighbour):
    def cpus_of(name):
        pid = zones.Zone(lab, name).inspect()["vmm_pid"]
        return lab.sh(f"cat /proc/{pid}/task/*/status | grep Cpus_allowed_list | cut -f2 | sort -u")

    def quota_of(zone):
        return lab.sh(f"cat /sys/fs/cgroup/alcove/{zone.inspect()['id']}/cpu.max").split()[0]

    dedicated = ["--isolation", "dedicated"]
    another = ["alcove", "run", "--rm", *dedicated, "busybox", "true"]
    assert_refused(lab.run(*another), 125, "cannot partition its cache")
    with settings(lab, dedicated_without_cache=True):
        with zones.started(lab, "alone", *dedicated) as zone:
            assert quota_of(zone) == "max"
            lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
            with zones.started(lab, "later") as later:
                assert [quota_of(zone), quota_of(later)] == ["max", "100000"]
                assert [cpus_of(name) for name in ("alone", "bystander", "later")] == list("100")
            assert lab.sh("nproc") == "1" and zone.sh("echo works") == "works" and neighbour()
            assert_refused(lab.run(*another), 125, "the host is full")
        assert cpus_of("bystander") == "0-1"
        with zones.started(lab, "half", *dedicated, "--cpus", "0.5") as zone:
            assert quota_of(zone) == "50000"
    assert lab.sh("nproc") == "2"
