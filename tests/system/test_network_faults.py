"""Gateways that cannot be reached or started, and files that the agent cannot read."""
import contextlib

import pytest

import zones
from agent_checks import ask, assert_refused, read_until, running
from mock_internet import ADDRESS

RULE = f"{ADDRESS}:7"
ECHO = f"echo hi | nc -w 5 {ADDRESS} 7"
STATE = "/var/lib/alcove"
LOG = "/var/log/alcove-agent.log"
MNT_DETACH = 2


def folder_of(zone):
    return f"{STATE}/zones/{zone.inspect()['id']}"


def ledger_of(zone):
    return f"{STATE}/ledgers/{zone.inspect()['id']}.{zone.name}"


def brokers(zone):
    members = f"/sys/fs/cgroup/alcove/{zone.inspect()['id']}/cgroup.procs"
    return zone.lab.sh(f"ps -o pid=,comm= -p $(paste -sd, {members}) | "
                       "awk '/alcove-gateway/ {print $1; exit}'")


def call_libc(lab, call):
    """The lab has no mount command."""
    lab.check("python3", "-c", f"import ctypes; exit(ctypes.CDLL(None).{call})")


def await_network(zone):
    zone.lab.wait_for(f"alcove exec {zone.name} sh -c '{ECHO}' | grep -q hi")


@contextlib.contextmanager
def damaged(lab, path, text):
    """Puts the file back afterwards, if nothing has touched it meanwhile."""
    lab.sh(f"mv {path} /tmp/whole")
    lab.write(path, text.encode())
    try:
        yield
        assert lab.sh(f"cat {path}") == text
    finally:
        lab.sh(f"mv /tmp/whole {path}")


@pytest.fixture
def zone(lab, internet):
    with zones.started(lab, "faulty", "--allow", RULE) as started:
        assert started.sh(ECHO) == "hi"
        yield started


def test_a_revocation_ends_a_gateway_that_cannot_be_reached(lab, zone):
    before = brokers(zone)
    lab.sh(f"rm {folder_of(zone)}/gateway.sock; alcove revoke faulty {RULE}")
    assert before != brokers(zone)
    assert b"Connection refused" in zone.exec("nc", ADDRESS, "7").stderr


def test_damaged_rules_allow_nothing_and_the_network_returns_with_the_file(lab, zone):
    lab.check("alcove", "allow", "faulty", "b.test")
    rules = f"{folder_of(zone)}/rules.json"
    for text in "", '{"version":1,"rules":7}', '{"version":1,"rules":[{"rule":"a.test"}]}':
        with damaged(lab, rules, text):
            assert_refused(lab.run("alcove", "allow", "faulty", "a.test"), 1, "rules.json")
    with damaged(lab, rules, "{"):
        lab.sh(f"kill -9 {brokers(zone)}")
        lab.wait_for(f"alcove exec faulty sh -c 'echo hi | nc -w 1 {ADDRESS} 7' | grep -q hi && "
                     f"exit 1; grep -q 'faulty has no network.*{zone.inspect()['id']}' {LOG}")
    await_network(zone)


def test_a_ledger_that_is_cut_short_is_named_and_refills_no_budget(lab, zone):
    with damaged(lab, ledger_of(zone), "\1\0\0\0\0\0\0\0"):
        assert "cut short" in ask(lab, "network", "faulty")["error"]
        assert b"cut short" in lab.check("alcove", "denials", "faulty").stderr
        lab.sh(f"kill -9 {brokers(zone)}")
        lab.wait_for(f"alcove exec faulty nc -w 1 {ADDRESS} 7; "
                     f"grep -q '{ledger_of(zone)} is cut short' {LOG}")
    await_network(zone)


def test_a_full_disk_neither_kills_a_gateway_nor_keeps_one_away_for_good(lab, internet):
    """A hole in a full tmpfs faults as a full file system that copies on write does."""
    ledgers = f"{STATE}/ledgers"
    fill = f"head -c 256k /dev/zero > {ledgers}/.ballast || true"
    lab.check("mkdir", "-p", ledgers)
    call_libc(lab, f"mount(b'full', b'{ledgers}', b'tmpfs', 0, b'size=256k')")
    try:
        lab.sh(fill)
        with zones.started(lab, "cramped", "--allow", RULE) as zone:
            assert zone.exec("nc", "-w", "1", ADDRESS, "7").code
            lab.wait_for(f"grep -q 'cramped has no network.*No space' {LOG}")
            lab.sh(f"rm {ledgers}/.ballast")
            await_network(zone)
            before = brokers(zone)
            lab.sh(f"fallocate --punch-hole -o 4096 -l 28672 {ledger_of(zone)}; {fill}")
            assert b"Connection refused" in zone.exec("nc", ADDRESS, "8").stderr
            assert zone.sh(ECHO) == "hi" and brokers(zone) == before
            lab.sh(f"rm {ledgers}/.ballast")
            lab.wait_for(f"alcove denials cramped | grep -q {ADDRESS}:8")
    finally:
        call_libc(lab, f"umount2(b'{ledgers}', {MNT_DETACH})")


def test_a_damaged_tripwire_does_not_punish_old_denials_again(lab, internet):
    policy = zones.policy_option(lab, allow=[RULE], on_denials={"count": 2, "action": "kill"})
    with zones.started(lab, "wired", *policy) as zone:
        zone.exec("sh", "-c", f"nc {ADDRESS} 8; nc {ADDRESS} 8; sleep 1000000")
        zone.ending()
        mark = f"{folder_of(zone)}/tripwire.json"
        lab.wait_for(f"test -s {mark}")
        with damaged(lab, mark, "{"):
            lab.check("alcove", "start", "wired")
            assert zone.sh(ECHO) == "hi" == zone.sh(ECHO)
            zone.exec("sh", "-c", f"nc {ADDRESS} 8; nc {ADDRESS} 8; sleep 1000000")
            zone.ending()


def test_damaged_secrets_and_grants_are_named_and_left_alone(lab):
    def listed():
        return next(each for each in ask(lab, "secret", "ls", "--json") if each["name"] == "FRAIL")

    lab.check("alcove", "secret", "set", "FRAIL", "--host", "a.test", stdin=b"the-real-value")
    secret = f"{STATE}/secrets/FRAIL.json"
    try:
        with zones.started(lab, "holder", "--secret", "FRAIL") as zone:
            for text in "", "{", lab.sh(f"cat {secret}").replace("a.test", "b.test"):
                with damaged(lab, secret, text):
                    assert "FRAIL" in listed()["error"]
                    assert ask(lab, "network", "holder")["secrets"][0]["state"] == "unreadable"
            with damaged(lab, f"{folder_of(zone)}/grants.json", ""):
                assert "grants.json" in ask(lab, "network", "holder")["secrets"][0]["error"]
                assert lab.run("alcove", "allow", "holder", "GET https://a.test/").code == 1
        lab.sh(f": > {secret}; alcove secret rm FRAIL; ! test -e {secret}")
    finally:
        lab.run("alcove", "secret", "rm", "-f", "FRAIL")


def test_a_first_connection_waits_for_a_gateway_that_is_slow_to_come(lab, internet):
    script = f"echo up; read go; (sleep 6; echo waited) & echo hi | nc {ADDRESS} 7; wait"
    with zones.started(lab, "early", "--allow", RULE), \
            running(lab, "alcove", "exec", "-i", "early", "sh", "-c", script) as client:
        read_until(client, b"up\n")
        lab.check("alcove-lab-agent", "kill")
        try:
            client.stdin.write(b"go\n")
            read_until(client, b"waited\n")
        finally:
            lab.check("alcove-lab-agent", "start")
        assert read_until(client, b"\n") == b"hi\n"
