"""Zones outlive their agent, and their state outlives the host."""
import contextlib

import pytest

import zones
from agent_checks import ask, assert_refused, leaving_nothing, read_until, running

ZONES = "/var/lib/alcove/zones"
COUNTER = ["sh", "-c", 'i=0; while usleep 50000; do echo $((++i)); done & read code; exit "$code"']


@contextlib.contextmanager
def outage(lab):
    lab.check("alcove-lab-agent", "kill")
    try:
        yield
    finally:
        lab.check("alcove-lab-agent", "start")


def test_zones_run_on_and_end_without_an_agent(lab):
    with leaving_nothing(lab, same_agent=False), zones.started(lab, "frozen") as frozen, \
            zones.named(lab, "counter") as counter, \
            running(lab, "alcove", "run", "-i", "--name", "counter", "busybox", *COUNTER) as client:
        lab.check("alcove", "pause", "frozen")
        before = frozen.inspect()
        shown = read_until(client, b"\n")
        with outage(lab):
            assert_refused(lab.run("alcove", "ps"), 1, "is alcove-agent running")
            shown += read_until(client, b"0\n") + read_until(client, b"0\n")
            shown += client.communicate(b"42\n", timeout=120)[0]
            assert client.returncode == 42
        assert counter.ending() == (42, "exited")
        assert lab.check("alcove", "logs", "counter").stdout == shown
        assert list(map(int, shown.split())) == list(range(1, len(shown.split()) + 1))
        assert frozen.inspect() | {"resident_bytes": 0} == before | {"resident_bytes": 0}
        assert ask(lab, "host", "info", "--json")["committed_bytes"] == before["memory_bytes"]
        lab.check("alcove", "unpause", "frozen")
        assert frozen.sh("echo alive") == "alive"
        frozen.await_idle()
        lab.check("alcove", "stop", "frozen")
        assert frozen.inspect()["reason"] == "exited"


# Each kills the agent as one thread makes that call for the nth time, at a later step of a run.
@pytest.mark.parametrize("call, count, is_launched", [
    ("renameat", 1, False), ("mkdirat", 2, False), ("socketpair", 1, False), ("renameat", 2, True)],
    ids=["no record", "no cgroup", "no VMM", "no status"])
def test_an_agent_killed_in_mid_create_leaves_all_or_nothing(lab, call, count, is_launched):
    script = (f"exec strace -f -b execve -o /dev/null -e inject={call}:signal=KILL:when={count}"
              " -p $(cat /run/alcove-lab-agent.pid) 2>&1")
    with leaving_nothing(lab, same_agent=False), zones.named(lab, "torn") as zone:
        with running(lab, "sh", "-c", script) as tracer:
            read_until(tracer, b"attached")
            result = lab.run("alcove", "run", "-d", "--rm", "--name=torn", "busybox", *zones.IDLE)
        lab.wait_for("alcove-lab-agent start")
        assert_refused(result, 125, "the agent stopped")
        states = [each["state"] for each in ask(lab, "ps", "-a", "--json")]
        assert states == (["running"] if is_launched else [])
        if is_launched:
            assert zone.sh("echo adopted") == "adopted"


def test_a_vmm_with_no_record_is_destroyed(lab):
    with leaving_nothing(lab, same_agent=False), zones.started(lab, "lost") as zone:
        zone_id = zone.inspect()["id"]
        with outage(lab):
            lab.check("rm", f"{ZONES}/{zone_id}/zone.json")
        assert ask(lab, "host", "info", "--json")["zones"] == 0


def test_an_agent_refuses_state_from_a_newer_one_and_a_rival(lab):
    assert_refused(lab.run("/usr/lib/alcove/alcove-agent"), 1, "another agent is running")
    with zones.named(lab, "future") as zone:
        record = f"{ZONES}/{lab.sh('alcove create --name future busybox')}/zone.json"
        with outage(lab):
            lab.sh(f"cp {record} /tmp/record; jq '.version = 2' /tmp/record >{record}")
            result = lab.run("/usr/lib/alcove/alcove-agent")
            lab.sh(f"mv /tmp/record {record}")
        assert_refused(result, 1, "needs a newer agent")
        assert zone.inspect()["state"] == "created"


def test_a_reboot_keeps_zones_and_honours_their_restart_policies(new_lab):
    lab = new_lab()
    options = {"plain": [], "doomed": ["--rm"], "always": ["--restart=always"],
               "unless": ["--restart=unless-stopped"], "rested": ["--restart=unless-stopped"]}
    for name, extra in options.items():
        lab.check("alcove", "run", "-d", "--name", name, *extra, "busybox", *zones.IDLE)
    zones.Zone(lab, "always").sh("echo kept >/note")
    zones.Zone(lab, "rested").await_idle()
    lab.check("alcove", "stop", "always", "rested")
    lab.reboot()
    lab.wait_for("alcove exec always true && alcove exec unless true")
    states = {zone["name"]: (zone["state"], zone["exit_code"])
              for zone in ask(lab, "ps", "-a", "--json")}
    assert states == {"plain": ("shutoff", 255), "always": ("running", None),
                      "unless": ("running", None), "rested": ("shutoff", 0)}
    assert zones.Zone(lab, "always").sh("cat /note") == "kept"
