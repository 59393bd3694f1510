"""The verbs that take a zone through its states."""
import json
import select

import pytest

import zones
from agent_checks import ask, assert_refused, await_status, read_until, running

# Echoes its input, names the signals that it gets, and counts in /ticks.
TALKER = ["sh", "-c", """
    for signal in HUP INT TERM USR1; do trap "echo $signal" $signal; done
    seq 5; echo warning >&2
    exec 3<&0
    cat <&3 &
    while sleep 0.1; do echo >>/ticks; done
"""]


@pytest.fixture(scope="module")
def talker(lab):
    with zones.started(lab, "talker", "-i", command=TALKER) as zone:
        lab.wait_for("alcove exec talker test -e /ticks")
        yield zone


def test_logs_keep_the_streams_apart_and_can_start_at_the_tail(lab, talker):
    result = lab.check("alcove", "logs", "talker")
    assert result.stdout.startswith(b"1\n2\n3\n4\n5\n")
    assert result.stderr == b"warning\n"
    lines = lab.sh("alcove logs talker 2>&1").splitlines()
    for count in (0, 2, 1000):
        tail = lab.sh(f"alcove logs talker --tail {count} 2>&1").splitlines()
        assert tail == lines[max(len(lines) - count, 0):]


def test_a_running_zone_is_listed_and_inspected(lab, talker):
    status = talker.inspect()
    assert (status["state"], status["state_code"], status["exit_code"]) == ("running", 1, None)
    assert (status["image"], status["image_digest"][:7]) == ("busybox", "sha256:")
    assert 0 < status["resident_bytes"] < status["memory_bytes"] == 512 << 20
    assert lab.sh(f"cat /proc/{status['vmm_pid']}/comm") == "alcove-vmm"
    assert ask(lab, "inspect", status["id"][:5])["name"] == "talker"
    assert [zone.keys() for zone in ask(lab, "ps", "--json")] == [
        status.keys() - {"config", "networks"}]
    assert lab.check("alcove", "ps", "-q").text == status["id"][:12]
    heading, row = lab.check("alcove", "ps").text.splitlines()
    assert row[heading.index("STATE"):].startswith("running for")


def test_stats_show_use(lab, talker):
    (usage,) = ask(lab, "stats", "--json", "talker")
    assert usage["pids"] >= 2
    assert usage["cpu_percent"] > 0
    assert 0 < usage["workload_memory_bytes"] < usage["resident_bytes"]
    assert usage["disk_read_bytes"] > 0
    assert "talker" in lab.check("alcove", "stats").text


@pytest.mark.parametrize("arguments, code, cause", [
    (["rm", "talker"], 1, "stop it first"), (["unpause", "talker"], 1, "not paused"),
    (["kill", "-s", "NOSUCH", "talker"], 1, "not a signal"), (["stop", "nosuch"], 1, "no such"),
    (["start", "-a", "talker"], 125, "already running"), (["exec", "nosuch", "ls"], 125, "nosuch")])
def test_a_verb_that_does_not_fit_is_refused(lab, talker, arguments, code, cause):
    assert_refused(lab.run("alcove", *arguments), code, cause)


def test_a_failure_does_not_stop_the_other_operands(lab, talker):
    result = lab.run("alcove", "start", "nosuch", "talker")
    assert (result.code != 0, result.text) == (True, "talker")
    lab.check("alcove", "rm", "-f", "nosuch")


def test_attach_carries_input_and_signals(lab, talker):
    with running(lab, "sh", "-c", "echo $$; exec alcove attach talker") as client:
        pid = read_until(client, b"\n").decode().strip()
        client.stdin.write(b"hello\n")
        read_until(client, b"hello\n")
        for signal in ("HUP", "INT", "TERM", "USR1"):
            lab.sh(f"kill -{signal} {pid}")
            assert read_until(client, b"\n") == f"{signal}\n".encode()
    assert talker.inspect()["state"] == "running"


def test_a_signal_overtakes_input_that_an_exec_does_not_read(lab, talker):
    script = "trap 'exit 9' TERM; echo up; while :; do sleep 0.1; done"
    with running(lab, "sh", "-c", 'echo $$; exec alcove exec -i talker sh -c "$0" </dev/zero',
                 script) as client:
        pid = read_until(client, b"up\n").split()[0].decode()
        lab.sh(f"kill {pid}")
        assert client.wait(timeout=120) == 9


def test_an_exec_ends_with_the_reader_of_its_output(lab, talker):
    assert lab.sh("alcove exec talker yes | head -n1 || echo $?") == "y\n141"
    lab.wait_for("alcove exec talker sh -c '! pidof yes'")


def test_a_paused_zone_stands_still(lab, talker):
    lab.check("alcove", "pause", "talker")
    try:
        assert talker.inspect()["state"] == "paused"
        assert_refused(talker.exec("true"), 125, "alcove unpause talker")
        assert_refused(lab.run("alcove", "pause", "talker"), 1, "already paused")
        # Its CPU time would have its VMM's answers in it, which a crowded machine stretches.
        exits = "alcove metrics | grep '^alcove_zone_exits_total.*name=\"talker\"'"
        before = lab.sh(exits)
        assert ask(lab, "stats", "--json", "talker")[0]["state"] == "paused"
        assert lab.sh(exits) == before
    finally:
        lab.check("alcove", "unpause", "talker")
    talker.sh("rm /ticks; until [ -e /ticks ]; do sleep 0.1; done")


def test_a_whole_life_and_its_events(lab):
    script = "echo run >>/runs; trap 'exit 7' USR1; trap 'exit 3' QUIT; cat /runs; sleep 1d & wait"
    with running(lab, "alcove", "events", "--json") as events, zones.named(lab, "life") as zone:
        while not select.select([events.stdout], [], [], 0)[0]:
            lab.sh("alcove rm $(alcove create busybox)")
        zone_id = lab.check("alcove", "create", "--name", "life", "--stop-signal", "USR1",
                            "busybox", "sh", "-c", script).text
        assert zone.inspect()["state"] == "created"
        assert_refused(zone.exec("true"), 125, "alcove start life")
        lab.check("alcove", "start", "life")
        with running(lab, "alcove", "logs", "-f", "life") as follower:
            read_until(follower, b"run\n")
            lab.check("alcove", "pause", "life")
            lab.check("alcove", "restart", "life")
            assert follower.wait(timeout=120) == 0
        lab.wait_for("[ $(alcove logs life | wc -l) = 3 ]")
        with running(lab, "alcove", "wait", "life") as waiter:
            lab.check("alcove", "kill", "-s", "QUIT", "life")
            assert waiter.communicate(timeout=120)[0] == b"3\n"
        assert "life" not in lab.check("alcove", "ps").text
        assert "shutoff (exited, 3)" in lab.check("alcove", "ps", "-a").text
        assert_refused(lab.run("alcove", "kill", "life"), 1, "not running")
        lab.check("alcove", "stop", "life")
        lab.check("alcove", "rm", "life")
        seen = []
        while not seen or seen[-1][0] != "undefined":
            event = json.loads(read_until(events, b"\n"))
            if event["zone"] == zone_id:
                seen.append((event["type"], event["type_code"], event.get("exit_code")))
    assert seen == [("defined", 0, None), ("started", 2, None), ("suspended", 3, None),
                    ("resumed", 4, None), ("stopped", 5, 7), ("started", 2, None),
                    ("stopped", 5, 3), ("undefined", 1, None)]


def test_detach_keys_leave_a_terminal_that_attach_takes_up(lab):
    with zones.named(lab, "shell") as zone:
        with running(lab, "sh", "-c", "before=$(stty -g); alcove run -it --name shell busybox &&"
                     '[ "$(stty -g)" = "$before" ]', terminal=True) as client:
            read_until(client, b"# ")
            client.stdin.write(b"code=5; echo set$code\n")
            read_until(client, b"set5")
            client.stdin.write(b"\x10\x11")
            assert client.wait(timeout=120) == 0
        assert zone.inspect()["state"] == "running"
        with running(lab, "alcove", "attach", "shell", terminal=True) as client:
            client.stdin.write(b"exit $code\n")
            assert client.wait(timeout=120) == 5


def test_start_attaches_input_and_rm_waits_for_the_end(lab):
    with zones.named(lab, "later"):
        lab.check("alcove", "create", "-i", "--rm", "--name", "later", "busybox", "wc", "-c")
        assert lab.check("alcove", "start", "-ai", "later", stdin=b"12345").text == "5"
        assert_refused(lab.run("alcove", "inspect", "later"), 1, "no such zone")


def test_on_failure_restarts_up_to_its_count(lab):
    with zones.started(lab, "failing", "--restart", "on-failure:1",
                       command=["sh", "-c", "echo try; exit 4"]) as zone:
        await_status(zone, restart_count=1, exit_code=4, restarting=False)
        assert lab.check("alcove", "logs", "failing").text == "try\ntry"


def test_always_restarts_a_killed_vmm_but_not_a_killed_workload(lab):
    with zones.started(lab, "phoenix", "--restart", "always") as zone:
        lab.sh(f"kill -KILL {zone.inspect()['vmm_pid']}")
        await_status(zone, restart_count=1, state="running")
        assert zone.sh("echo back") == "back"
        lab.check("alcove", "kill", "phoenix")
        assert zone.ending() == (137, "signal")
        assert not zone.inspect()["restarting"]


@pytest.mark.parametrize("jam", ["alcove pause jammed", "kill -STOP $pid"])
def test_a_jammed_zone_holds_nothing_up_and_can_be_removed(lab, jam):
    with zones.named(lab, "jammed") as zone, running(
            lab, "alcove", "run", "--name", "jammed", "busybox", "sh", "-c",
            "echo up; sleep 1000") as client:
        read_until(client, b"up\n")
        lab.sh(f"pid={zone.inspect()['vmm_pid']}; {jam}")
        with running(lab, "alcove", "exec", "jammed", "true") as stuck:
            assert "jammed" in lab.check("alcove", "ps").text
            assert "jammed" in lab.check("alcove", "stats").text
            lab.check("alcove", "rm", "-f", "jammed")
            assert stuck.wait(timeout=120) == 125
        assert client.wait(timeout=120) == 137
        assert_refused(lab.run("alcove", "inspect", "jammed"), 1, "no such zone")
