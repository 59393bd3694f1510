"""--ask, pending, allow, deny and policy suggest. Every server is in the lab's own dom0."""
import json
import select

import pytest

import zones
from agent_checks import read_until, running
from mock_internet import ADDRESS


@pytest.fixture(scope="module")
def zone(lab, internet, build):
    lab.put(build / "network-probe", "/tmp/probe")
    with zones.started(lab, "asker", "--ask", "1h") as started:
        lab.check("alcove", "cp", "/tmp/probe", "asker:/probe")
        yield started


def listed(lab, verb, *zone):
    return list(map(json.loads, lab.check("alcove", verb, "--json", *zone).text.splitlines()))


def asking(zone, script):
    return running(zone.lab, "alcove", "exec", zone.name, "sh", "-c", script)


def await_question(zone, rule, count=1):
    zone.lab.wait_for(f"alcove pending --json {zone.name} | "
                      f"jq 'select(.rule == \"{rule}\") | .count' | grep -qx {count}")


def test_the_same_connections_go_on_once_allowed_and_nothing_leaves_before(lab, zone, internet):
    internet.heard("dns")
    internet.heard("web")
    with asking(zone, "wget -qO- http://a.test/ & wget -qO- http://a.test/; wait") as client:
        await_question(zone, "a.test:80", count=2)
        [question] = listed(lab, "pending")
        assert "alcove allow asker a.test:80" in lab.check("alcove", "pending").text
        assert internet.heard("dns") == internet.heard("web") == []
        lab.check("alcove", "allow", zone.name, question["rule"])
        assert client.stdout.read() == b"hello\nhello\n"
    assert listed(lab, "pending") == listed(lab, "denials", zone.name) == []
    assert zone.sh("/probe resolve a.test") == ADDRESS


def test_a_denied_connection_is_refused_and_not_asked_about_again(lab, zone, internet):
    internet.heard("dns")
    with asking(zone, "nc b.test 7") as client:
        await_question(zone, "b.test:7")
        [question] = listed(lab, "pending", zone.name)
        lab.check("alcove", "deny", zone.name, "b.test:7")
        assert b"Connection refused" in client.stderr.read()
    assert b"Connection refused" in zone.exec("nc", "b.test", "7").stderr
    denial = listed(lab, "denials", zone.name)[-1]
    assert (denial["rule"], denial["count"]) == ("b.test:7", 2)
    assert set(denial) <= set(question)
    assert internet.heard("dns") == []


def test_an_attached_run_and_the_events_tell_of_a_question(lab, internet):
    with running(lab, "alcove", "events", "--json") as events, zones.named(lab, "told"):
        while not select.select([events.stdout], [], [], 0)[0]:
            lab.sh("alcove rm $(alcove create busybox)")
        with running(lab, "sh", "-c",
                     "exec alcove run --name told --ask 1h busybox nc a.test 7 2>&1") as client:
            assert b"the zone asks for tcp to a.test:7" in read_until(client, b"\n")
            lab.check("alcove", "deny", "told", "a.test:7")
            assert b"asks" not in client.stdout.read()
        while (asked := json.loads(read_until(events, b"\n")))["type"] != "asked":
            pass
        assert (asked["name"], asked["rule"]) == ("told", "a.test:7")


@pytest.mark.slow
def test_silence_is_a_denial(lab, internet):
    result = lab.run("alcove", "run", "--rm", "--ask", "1s", "busybox", "nc", "a.test", "7")
    assert result.code == 1 and b"the zone was denied: tcp to a.test:7" in result.stderr


def test_a_suggested_policy_allows_a_removed_zones_run_and_no_more(lab, internet):
    script = "wget -qO- http://a.test/ && echo hi | nc x.c.test 7; nc b.test 7"
    run = ["alcove", "run", "--rm", "--name", "learner"]
    first = lab.run(*run, "--allow=a.test", "--allow=*.c.test:7", "--allow=listed.test",
                    "busybox", "sh", "-c", script)
    suggested = lab.check("alcove", "policy", "suggest", "learner")
    policy = json.loads(suggested.stdout)
    assert policy == {"version": 1, "allow": ["a.test:80", "x.c.test:7"]}
    assert b"denied is left out" in suggested.stderr
    second = lab.run(*run, *zones.policy_option(lab, **policy), "busybox", "sh", "-c", script)
    assert first.stdout == second.stdout == b"hello\nhi\n"


@pytest.mark.slow
def test_a_datagram_waits_too_and_a_question_outlives_the_agent(lab, zone):
    with asking(zone, "/probe udp x.c.test 7 hi") as client:
        await_question(zone, "x.c.test:7/udp")
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
        await_question(zone, "x.c.test:7/udp")
        lab.check("alcove", "allow", zone.name, "*.c.test:7/udp")
        assert client.stdout.read() == b"hi\n"


@pytest.mark.slow
def test_an_allowed_name_still_leads_into_no_closed_range(lab, zone):
    with asking(zone, "nc loopback.test 7") as client:
        await_question(zone, "loopback.test:7")
        lab.check("alcove", "allow", zone.name, "loopback.test:7")
        assert b"Connection refused" in client.stderr.read()
    assert listed(lab, "denials", zone.name)[-1]["reason"] == "closed-address"


@pytest.mark.slow
def test_a_refusal_can_be_taken_back_and_the_zones_kernel_waits_long_enough(lab, zone):
    lab.check("alcove", "deny", zone.name, "listed.test:7")
    assert b"Connection refused" in zone.exec("nc", "listed.test", "7").stderr
    lab.check("alcove", "revoke", zone.name, "listed.test:7")
    with asking(zone, "echo hi | nc listed.test 7") as client:
        await_question(zone, "listed.test:7")
        lab.check("alcove", "allow", zone.name, "listed.test:7")
        assert client.stdout.read() == b"hi\n"
    assert b"alcove revoke" in lab.run("alcove", "deny", zone.name, "listed.test:7").stderr
    assert int(zone.sh("cat /proc/sys/net/ipv4/tcp_syn_retries")) * 120 > 3600


@pytest.mark.slow
def test_a_flood_is_bounded_and_what_waits_at_the_end_is_denied(lab, internet):
    flood = f"for port in $(seq 101 130); do nc {ADDRESS} $port & done; sleep 100000"
    with zones.started(lab, "flooder", "--ask", "1h", command=["sh", "-c", flood]) as zone:
        lab.wait_for("[ $(alcove denials --json flooder | wc -l) = 14 ]")
        assert len(listed(lab, "pending", zone.name)) == 16
        lab.check("alcove", "kill", zone.name)
        assert listed(lab, "pending", zone.name) == []
        assert len(listed(lab, "denials", zone.name)) == 30


@pytest.mark.parametrize("options, message", [
    (["--ask", "1m", "--network", "none"], b"nothing to ask"), (["--ask", "1d"], b"3 hours")])
def test_an_ask_that_cannot_be_honoured_is_refused(lab, options, message):
    assert message in lab.run("alcove", "create", *options, "busybox").stderr
