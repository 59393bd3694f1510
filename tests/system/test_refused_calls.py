"""A call that a helper's jail refuses is named. strace plays a library that makes it."""
import pytest

import zones
from agent_checks import await_status, running
from alcove_lab import file_server
from test_network_faults import ECHO, LOG, RULE, await_network, brokers

REFUSAL = "its jail refused the system call getppid"


def misled(lab, pid, call):
    """The next time that any of its threads makes the call, it makes another."""
    return running(lab, "strace", "-fqqo", "/dev/null", "-p", str(pid), "-e",
                   f"inject={call}:syscall=getppid:retval=0")


def assert_told(zone, message):
    await_status(zone, message=message)
    lines = zone.lab.check("grep", "-F", f"zone {zone.name}", LOG).text.splitlines()
    assert any(line.endswith(message) for line in lines), lines


@pytest.mark.parametrize("call", ["epoll_wait", "ioctl"], ids=["main-thread", "vcpu-thread"])
def test_the_vmm(lab, call):
    with (zones.started(lab, f"misled-{call}", command=["yes"]) as zone,
          misled(lab, zone.inspect()["vmm_pid"], call)):
        assert zone.ending() == (125, "panic")
        assert_told(zone, f"the zone's VMM ended: {REFUSAL}")


def test_the_file_server(lab):
    busy = ["sh", "-c", "while :; do cat /host/hostname; done >/dev/null"]
    with (zones.started(lab, "misled-server", "-v", "/etc:/host:ro", command=busy) as zone,
          misled(lab, file_server.find_pid(lab, zone.name), "epoll_wait")):
        assert zone.ending() == (125, "panic")
        assert_told(zone, f"the zone crashed: its file server ended: {REFUSAL}")


def test_the_gateway_which_is_replaced(lab, internet):
    with zones.started(lab, "misled-gateway", "--allow", RULE) as zone:
        assert zone.sh(ECHO) == "hi"
        first = brokers(zone)
        with misled(lab, first, "epoll_wait"):
            assert_told(zone, f"its gateway ended: {REFUSAL}")
        await_network(zone)
        assert brokers(zone) != first and zone.inspect()["state"] == "running"
