"""Zones outlive their agent, and their state outlives the host."""
import contextlib

import pytest

import zones
from agent_checks import ask, assert_refused, await_status, leaving_nothing, read_until, running
from alcove_lab import images

ZONES = "/var/lib/alcove/zones"
COUNTER = ["sh", "-c", 'i=0; while usleep 50000; do echo $((++i)); done & read code; exit "$code"']


@contextlib.contextmanager
def outage(lab):
    lab.check("alcove-lab-agent", "kill")
    try:
        yield
    finally:
        lab.check("alcove-lab-agent", "start")


@contextlib.contextmanager
def agent_killed_at(lab, call, count):
    script = (f"exec strace -f -b execve -o /dev/null -e inject={call}:signal=KILL:when={count}"
              " -p $(cat /run/alcove-lab-agent.pid) 2>&1")
    with running(lab, "sh", "-c", script) as tracer:
        read_until(tracer, b"attached")
        yield
    lab.wait_for("alcove-lab-agent start")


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
    with leaving_nothing(lab, same_agent=False), zones.named(lab, "torn") as zone:
        with agent_killed_at(lab, call, count):
            result = lab.run("alcove", "run", "-d", "--rm", "--name=torn", "busybox", *zones.IDLE)
        assert_refused(result, 125, "the agent stopped")
        states = [each["state"] for each in ask(lab, "ps", "-a", "--json")]
        assert states == (["running"] if is_launched else [])
        if is_launched:
            assert zone.sh("echo adopted") == "adopted"


@pytest.mark.parametrize("call, count, command", [
    ("renameat", 1, "create --name torn -v /data busybox"),
    ("renameat", 2, "create --name torn -v /data busybox"),
    ("renameat", 1, "run --rm --name torn -v /data busybox true"),
    ("unlink", 1, "rm -v torn"), ("unlink", 1, "rm torn")])
def test_a_torn_creation_or_removal_leaves_no_folder_and_no_volume(lab, call, count, command):
    footprint = f"alcove ps -aq; alcove volume ls -q; ls {ZONES}"
    before = lab.sh(footprint)
    if command.startswith("rm"):
        lab.sh(f"alcove create {'' if '-v' in command else '--rm'} --name torn -v /data busybox")
    with agent_killed_at(lab, call, count):
        assert b"the agent stopped" in lab.run("alcove", *command.split()).stderr
    assert lab.sh(footprint) == before


# What is done in a running zone's folder, and what is then said to be wrong.
DAMAGE = {
    "cut-status": ("truncate -s 30 status.json", "status.json: malformed"),
    "empty-status": (": >status.json", "status.json is empty"),
    "no-status": ("rm status.json", "status.json: No such file"),
    "newer-status": ("""sed -i 's/"version":1/"version":2/' status.json""", "version 2"),
    "unknown-key": ("""sed -i 's/"config":{/&"novel":1,/' zone.json""", "unknown key 'novel'"),
    "newer-record": ("""sed -i 's/"version":1}$/"version":2}/' zone.json""", "version 2"),
    "cut-record": ("truncate -s 30 zone.json", "zone.json: malformed"),
    "no-record": ("rm zone.json", "zone.json: No such file"),
    "bad-folder": ('folder=$PWD; cd /; rm -r "$folder"; touch "$folder"', "Not a directory"),
    "no-folder": ('rm -r "$PWD"', "cannot open its folder"),
}


def test_damaged_zones_run_on_and_are_listed_with_what_is_wrong(lab):
    with leaving_nothing(lab, same_agent=False):
        ids = {name: lab.check("alcove", "run", "-d", "--name", name, "busybox", *zones.IDLE).text
               for name in DAMAGE}
        try:
            before = {zone["id"]: zone["vmm_pid"] for zone in ask(lab, "ps", "--json")}
            committed = ask(lab, "host", "info", "--json")["committed_bytes"]
            with outage(lab):
                for name, (script, _) in DAMAGE.items():
                    lab.sh(f"cd {ZONES}/{ids[name]}; {script}")
            listed = {zone["id"]: zone for zone in ask(lab, "ps", "-a", "--json")}
            assert {key: zone["vmm_pid"] for key, zone in listed.items()} == before
            assert ask(lab, "host", "info", "--json")["committed_bytes"] == committed
            table = lab.sh("alcove ps -a --no-trunc").splitlines()
            for name, (_, cause) in DAMAGE.items():
                assert cause in listed[ids[name]]["damage"]
                assert any(ids[name] in row and cause in row for row in table)
            for name in "cut-status", "unknown-key", "no-record":
                zone = zones.Zone(lab, name)
                zone.await_idle()
                lab.check("alcove", "stop", name)
                assert zone.ending() == (0, "exited")
                assert DAMAGE[name][1] in zone.inspect()["damage"]
            assert lab.sh(f"stat -c %s {ZONES}/{ids['cut-status']}/status.json.damaged") == "30"
            lab.check("alcove", "start", "cut-status")
            assert_refused(lab.run("alcove", "start", "unknown-key"), 1, "unknown key 'novel'")
            assert_refused(lab.run("alcove", "allow", "cut-record", "a.test"), 1, "is damaged")
            # Their VMMs cannot be asked to flush.
            forced = lab.run("alcove", "rm", "-f", ids["bad-folder"], ids["no-folder"])
            assert (forced.code, forced.stderr.count(b"alcove: zone damaged-")) == (1, 2)
        finally:
            lab.check("alcove", "rm", "-f", *ids.values())


def test_what_a_damaged_zone_may_use_is_kept_until_it_is_mended(lab):
    lab.check("alcove", "image", "load", "-t", "frail", stdin=images.busybox_with())
    script = "cat /a /v/b; date | tee /a >/v/b"
    try:
        with zones.named(lab, "frail") as zone:
            lab.sh(f"alcove run --name frail -v frail:/v frail sh -c '{script}'")
            record = f"{ZONES}/{zone.inspect()['id']}/zone.json"
            with outage(lab):
                lab.check("mv", record, "/tmp/record")
            for command in "image rm frail", "image prune", "volume rm frail", "volume prune -a":
                assert_refused(lab.run("alcove", *command.split()), 1, "zone frail is damaged")
            with outage(lab):
                lab.check("mv", "/tmp/record", record)
            assert zone.inspect()["damage"] is None
            on_disk, on_volume = lab.sh("alcove start -a frail").splitlines()
            assert on_disk == on_volume
    finally:
        lab.sh("alcove volume rm -f frail; alcove image rm frail")


def test_a_disposable_zone_whose_files_a_power_cut_emptied_vanishes(lab):
    with leaving_nothing(lab, same_agent=False):
        zone_id = lab.sh("alcove run -d --rm -v /data busybox sleep 1000")
        status = ask(lab, "inspect", zone_id)
        with outage(lab):
            lab.sh(f"kill -KILL {status['vmm_pid']}")
            lab.wait_for(f"! grep . /sys/fs/cgroup/alcove/{zone_id}/cgroup.procs")
            lab.sh(f"find {ZONES}/{zone_id} -type f -exec truncate -s 0 {{}} +")
        assert status["config"]["mounts"][0]["volume"] not in lab.sh("alcove volume ls -q")


def test_an_agent_refuses_a_rival(lab):
    assert_refused(lab.run("/usr/lib/alcove/alcove-agent"), 1, "another agent is running")


def test_a_reboot_keeps_zones_and_honours_their_restart_policies(new_lab):
    lab = new_lab()
    options = {"plain": [], "doomed": ["--rm"], "always": ["--restart=always"],
               "unless": ["--restart=unless-stopped"], "rested": ["--restart=unless-stopped"]}
    for name, extra in options.items():
        lab.check("alcove", "run", "-d", "--name", name, *extra, "busybox", *zones.IDLE)
    zones.Zone(lab, "always").sh("echo kept >/note")
    zones.Zone(lab, "rested").await_idle()
    lab.check("alcove", "stop", "always", "rested")
    disk = f"{ZONES}/{zones.Zone(lab, 'always').inspect()['id']}/disk"
    lab.check("mv", disk, f"{disk}.away")
    lab.reboot()
    await_status(zones.Zone(lab, "always"), reason="boot-failed", restarting=True)
    lab.check("mv", f"{disk}.away", disk)
    lab.wait_for("alcove exec always true && alcove exec unless true")
    states = {zone["name"]: (zone["state"], zone["exit_code"])
              for zone in ask(lab, "ps", "-a", "--json")}
    assert states == {"plain": ("shutoff", 255), "always": ("running", None),
                      "unless": ("running", None), "rested": ("shutoff", 0)}
    assert zones.Zone(lab, "always").sh("cat /note") == "kept"
