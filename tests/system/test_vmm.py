"""The VMM's jail, and the ways in which a zone can end without its workload ending."""
import pytest

import zones
from zones import kernel_of


@pytest.fixture
def doomed(lab):
    with zones.named(lab, "doomed") as zone:
        yield zone


@pytest.fixture(scope="module")
def zone(lab):
    with zones.started(lab, "jailed") as zone:
        yield zone


def run(zone, *arguments):
    return zone.lab.run("alcove", "run", "--name", zone.name, *arguments, timeout=240)


def assert_failed(zone, result, reason, cause):
    assert result.code == 125
    assert cause in result.stderr.decode()
    assert zone.ending() == (125, reason)
    assert cause in zone.console()


def test_every_thread_of_the_vmm_is_jailed(lab, zone):
    pid = zone.inspect()["vmm_pid"]
    threads = lab.sh(f"ls /proc/{pid}/task").split()
    assert len(threads) == 2
    for thread in threads:
        lines = lab.sh(f"cat /proc/{pid}/task/{thread}/status").splitlines()
        status = {name: values for name, *values in map(str.split, lines)}
        assert "0" not in status["Uid:"] + status["Gid:"] + status["Groups:"]
        assert int(status["CapPrm:"][0], 16) == int(status["CapBnd:"][0], 16) == 0
        assert (status["NoNewPrivs:"], status["Seccomp:"]) == (["1"], ["2"])


def test_the_vmm_sees_no_files_and_no_network(lab, zone):
    process = f"/proc/{zone.inspect()['vmm_pid']}"
    assert lab.sh(f"ls -A {process}/root/") == ""
    assert lab.sh(f"find -L {process}/fd -mindepth 1 -maxdepth 1 -type d") == ""
    assert lab.sh(f"grep -o '[a-z0-9]*:' {process}/net/dev") == "lo:"


def test_an_idle_zone_is_seldom_woken(lab, zone):
    """Counts wake-ups, not time: one periodic kernel thread would make a dozen."""
    count = (f"cat /proc/{zone.inspect()['vmm_pid']}/task/*/status |"
             "awk '/^voluntary/ { total += $2 } END { print total }'")
    assert int(lab.sh(count)) > 0
    lab.wait_for(f"set -o pipefail; before=$({count}) && sleep 3 && after=$({count}) &&"
                 "[ $after -ge $before ] && [ $((after - before)) -le 6 ]", timeout=60)


@pytest.mark.parametrize("contents, cause", [
    (b"#!/bin/sh\n" * 100, "is not an ELF file"),
    (kernel_of(b"\x0f\x0b"), "triple fault"),  # ud2
    (kernel_of(b"\x8b\x04\x25\x00\x00\x00\x30"), "0x30000000, where it has no memory"),
], ids=["no-kernel", "triple-fault", "stray-read"])
def test_a_bad_kernel_fails_the_boot(lab, doomed, contents, cause):
    lab.write("/tmp/kernel", contents)
    assert_failed(doomed, run(doomed, "--kernel", "/tmp/kernel", "busybox"), "boot-failed", cause)


@pytest.mark.slow
def test_a_silent_kernel_fails_the_boot(lab, doomed):
    lab.write("/tmp/kernel", kernel_of(b"\xf4\xeb\xfd"))  # hlt, for ever
    result = run(doomed, "--kernel", "/tmp/kernel", "busybox")
    assert_failed(doomed, result, "boot-failed", "did not answer in time")


def test_too_little_memory_fails_the_boot(doomed):
    assert_failed(doomed, run(doomed, "-m", "32m", "busybox"), "boot-failed", "raise --memory")


def test_a_kernel_panic_is_reported_with_its_message(doomed):
    # In one call: a program that grows bit by bit can spend minutes reading its own code again.
    script = ("echo last words; cd /proc/sys/vm; echo 2 >panic_on_oom; echo 1 >overcommit_memory; "
              "dd if=/dev/zero of=/dev/null bs=200M count=1")
    result = run(doomed, "-m", "64m", "--privileged", "busybox", "sh", "-c", script)
    assert result.text == "last words"
    assert_failed(doomed, result, "panic", "Kernel panic - not syncing: Out of memory")


def test_a_workload_that_fills_its_disk_is_told_so(doomed):
    result = run(doomed, "--disk", "16m", "busybox", "dd", "if=/dev/zero", "of=/big", "bs=1M")
    assert b"No space left" in result.stderr
    assert doomed.ending() == (1, "disk-full")
