"""The audit log, and the metrics."""
import json
import re
import subprocess

import pytest

import zones
from agent_checks import ask, assert_refused
from alcove_lab import debian

METRICS = "http://127.0.0.1:9464/metrics"


def records(lab, name):
    return [json.loads(line) for line in lab.sh(f"alcove audit --json --zone {name}").splitlines()]


def test_a_zones_whole_life_is_on_record_after_it_is_gone(lab, internet):
    with zones.started(lab, "watched", "--allow", "a.test", "-e", "A=private") as zone:
        zone.sh("wget -qO- http://a.test/; wget -qO- http://b.test/ || true")
        lab.sh("alcove allow watched b.test --for 10m; ! alcove revoke watched c.test")
    log = records(lab, "watched")

    def has(**wanted):
        return any(wanted.items() <= record.items() for record in log)

    lifecycle = ["defined", "started", "stopped", "undefined"]
    assert [record["type"] for record in log if record["type"] in lifecycle] == lifecycle
    assert [record["method"] for record in log if record["type"] == "command"] == [
        "run", "exec", "allow", "revoke", "remove"]
    assert has(method="allow", uid=0,
               params={"zone": "watched", "rule": "b.test", "duration_ms": 600_000})
    assert has(type="command-failed", method="revoke")
    assert has(type="allowed", protocol="tcp", host="a.test", port=80)
    assert has(type="denied", protocol="dns", host="b.test", reason="no-rule")
    assert has(type="identity", kind="jwt-svid") and has(type="identity", kind="x509-svid")
    assert has(type="process", reported_by="zone", program="/bin/busybox (sh)", uid=0)
    assert "private" not in json.dumps(log)


def test_keys_in_arguments_and_labels_are_masked_and_can_be_told_by_digest(lab):
    key = "ghp_0123456789abcdefghij"
    command = ["sh", "-c", "sleep 1000; app --password hunter2 https://me:hunter2@a.test/"]
    with zones.started(lab, "careless", "--label", "db.token=hunter2", command=command) as zone:
        zone.exec("true", "-H", "Authorization: Bearer hunter2")
        zone.sh(f"cp /bin/busybox /{key}; /{key} || true")
        assert_refused(lab.run("alcove", "exec", "-w", key, "careless", "true"), 125, key)
        assert "/ghp_***" in " ".join(record["program"] for record in zone.audit("process"))
        run = zone.audit("command")[0]
    assert run["params"]["config"]["command"][2] == command[2].replace("hunter2", "***")
    assert run["digests"] == {"command": lab.check("alcove", "audit", "digest", *command).text,
                              "labels": {"db.token": lab.sh("alcove audit digest hunter2")}}
    log = lab.sh("cat /var/lib/alcove/audit/*.jsonl")
    assert "'ghp_***' must be an absolute path" in log
    assert "hunter2" not in log and key not in log


def test_repeats_are_counted(lab, internet):
    with zones.started(lab, "flooding") as zone:
        zone.sh("for i in $(seq 100); do nc 198.51.100.2 7 2>/dev/null || true; done")
        denied = zone.audit("denied")
        assert sum(record["count"] for record in denied) == 100 and len(denied) <= 2


def test_a_burst_of_programs_is_recorded_whole_while_the_workload_runs_on(lab):
    script = "for i in $(seq 40); do /bin/basename $i; done; read never"
    with zones.started(lab, "busy", "-i", command=["sh", "-c", script]):
        lab.wait_for("alcove audit --json --zone busy | jq -es 'map(select(.program =="
                     " \"/bin/busybox (basename)\").count) | add == 40'", timeout=60)


def test_each_program_is_recorded_with_the_user_that_it_ran_as(lab):
    script = """
        echo other:x:4321:4321::/:/bin/sh >>/etc/passwd
        for cpu in 1 2 1 2; do
            su other -c "taskset $cpu sh -c '/bin/dirname a; :'; :"
            taskset $cpu /bin/basename a
        done"""
    with zones.started(lab, "mixed", "--cpus", "2") as zone:
        zone.sh(script)
        zone.exec("logname", options=["-u", "77"])
        seen = {(record["program"], record["uid"]) for record in zone.audit("process")}
    assert {pair for pair in seen if pair[0].endswith("name)")} == {
        ("/bin/busybox (dirname)", 4321), ("/bin/busybox (basename)", 0),
        ("/bin/busybox (logname)", 77)}


def test_a_flood_of_the_kernels_records_hides_no_program(lab):
    """Each change of name is a record, and a ring holds some 6,000 of those."""
    script = """for n in 1 2 3; do
        dd if=/dev/zero of=/proc/self/comm bs=1 count=20000 conv=notrunc; /bin/basename a; done"""
    with zones.started(lab, "flooder", "-u", "77") as zone:
        zone.sh(script)
        programs = zone.audit("process")
    assert sum(each["count"] for each in programs if "(basename)" in each["program"]) == 3
    assert "(lost)" not in [each["program"] for each in programs]


def test_a_zones_text_stays_text(lab):
    name = "/\x1b[2J\n\xe9"
    with zones.started(lab, "garbled") as zone:
        lab.check("alcove", "exec", zone.name, "sh", "-c", 'cp /bin/busybox "$0"; "$0"; :', name)
        programs = [record["program"] for record in zone.audit("process")]
        assert any(program.startswith(r"/\x1b[2J\x0a\xc3\xa9") for program in programs)
        assert re.fullmatch(rb"[ -~\n]+", lab.check("alcove", "audit", "--zone", "garbled").stdout)


def test_what_happens_without_an_agent_is_recorded_by_the_next(lab, internet):
    script = "nc 198.51.100.2 7; read go; nc 198.51.100.2 9; echo done"
    with zones.named(lab, "unattended") as zone, lab.popen(
            "alcove", "run", "-i", "--name", zone.name, "busybox", "sh", "-c", script) as client:
        assert b"refused" in client.stderr.readline()
        lab.sh("alcove-lab-agent kill")
        try:
            assert client.communicate(b"\n", timeout=120)[0] == b"done\n"
        finally:
            lab.sh("alcove-lab-agent start")
        assert {record["port"] for record in zone.audit("denied")} == {7, 9}
    assert ask(lab, "audit", "verify", "--json")["problems"] == []


def test_an_exit_status_is_recorded_without_an_agent_and_leads_to_its_command(lab):
    script = "echo ready; read go; exit 7"
    with zones.started(lab, "ending") as zone, lab.popen(
            "alcove", "exec", "-i", zone.name, "sh", "-c", script) as client:
        assert client.stdout.readline() == b"ready\n"
        lab.sh("alcove-lab-agent kill")
        try:
            client.communicate(b"\n", timeout=120)
        finally:
            lab.sh("alcove-lab-agent start")
        log = {record["seq"]: record for record in zone.audit("command")}
        [started], [ended] = zone.audit("exec-started"), zone.audit("exec-ended")
    assert log[started["command_seq"]]["params"]["command"] == ["sh", "-c", script]
    assert (ended["process"], ended["exit_code"], ended["reported_by"]) == (
        started["process"], 7, "zone")


def test_since_leaves_out_what_is_older_and_the_seal(lab):
    lab.sh("alcove create --name dated busybox true; alcove rm dated")
    log = records(lab, "dated")
    assert records(lab, f"dated --since {log[-1]['time']}") == [
        record for record in log if record["time"] >= log[-1]["time"]] != log
    assert records(lab, "dated --since 24h") == log
    assert records(lab, "dated --since 2999-01-01") == []
    assert json.loads(lab.sh("alcove audit --json --since 1h | tail -1"))["type"] != "seal"
    assert_refused(lab.run("alcove", "audit", "--zone", "nobody", "--since", "1h"), 1, "no record")


@pytest.mark.parametrize("edit, finding", [
    ("2s/time\":\"2/time\":\"1/", "an edit: record 2"), ("2d", "a gap: record 2"),
    ("1d", "a gap at the start"), ("$d", "a cut tail"), ("$s/last\":/last\":1/", "bad signature")])
def test_verify_finds_damage_to_a_copy(lab, edit, finding):
    lab.sh("alcove run --rm busybox true; alcove audit --json > /tmp/copy")
    assert "Intact" in lab.sh("alcove audit key > /tmp/key; "
                              "alcove audit verify --key /tmp/key /tmp/copy")
    lab.check("sed", "-i", edit, "/tmp/copy")
    assert_refused(lab.run("alcove", "audit", "verify", "/tmp/copy"), 1, finding)


def test_a_caller_who_is_turned_away_is_recorded(lab):
    lab.sh("! setpriv --reuid 4321 --regid 4321 --clear-groups alcove ps")
    assert re.search(r"access-denied +uid=4321", lab.sh("alcove audit | tail"))


def test_promtool_accepts_the_metrics_and_they_count(lab, internet):
    with zones.started(lab, "measured", "--allow", "a.test") as zone:
        zone.sh("wget -qO- http://a.test/; nc 198.51.100.3 7 || true")
        text = lab.check("curl", "-fsS", METRICS).stdout
    subprocess.run([debian.promtool(), "check", "metrics"],
                   input=text, check=True)
    own = dict(re.findall(r'alcove_(\w+)\{.*name="measured"\} (.*)', text.decode()))
    assert (own["gateway_connections_total"], own["gateway_denials_total"]) == ("1", "1")
    assert float(own["zone_exits_total"]) > 0 and float(own["zone_resident_bytes"]) > 0
    assert "127.0.0.1:9464" in lab.sh("ss -ltn") and "404" in lab.sh(f"curl -si {METRICS}/other")
