"""What the comparison with Docker cannot show of the verbs and options that come from there."""
import json
import re
from pathlib import Path

import pytest

import zones


@pytest.fixture(scope="module")
def zone(lab):
    with zones.started(lab, "habitual") as started:
        yield started


def test_a_timeout_kills_an_exec_with_all_its_jobs_and_nothing_else(zone):
    result = zone.exec("sh", "-mc", "echo begun; sleep 7001 & sleep 7002; echo ended",
                       options=["-t", "--timeout", "2s"])
    assert (result.code, result.text) == (137, "begun\r")
    assert b"ran out of time" in result.stderr
    left = zone.sh("ps", options=["--timeout", "1h"])
    assert "sleep 700" not in left and "sleep 1000000" in left


def test_a_detached_exec_runs_on_unheard_and_reports_a_failure_to_start(zone):
    script = "until [ -e /go ]; do usleep 20000; done; head -c 2000000 /dev/zero && touch /done"
    assert zone.sh(script, options=["-d"]) == ""
    zone.sh("touch /go; until [ -e /done ]; do usleep 20000; done")
    assert zone.exec("absent", options=["-d"]).code == 127


def test_top_and_diff_keep_a_zones_names_on_their_lines(lab, zone):
    zone.sh(r"""touch "$(printf '/tmp/a\nA b\033')" """)
    zone.sh(r"""exec sh -c 'sleep 7003; :' "$(printf 'x\ny\033')" """, options=["-d", "-unobody"])
    assert r"A /tmp/a\u000aA b\u001b" in lab.sh(f"alcove diff {zone.name}").splitlines()
    lab.wait_for(f"alcove top {zone.name} | grep -F '; : x y'")
    heading, first, *rest = lab.sh(f"alcove top {zone.name}").splitlines()
    assert heading.split() == "UID PID PPID C STIME TTY TIME CMD".split()
    assert first.split()[:3] == ["root", "1", "0"]
    assert any(line.startswith("nobody") and line.endswith(r"x y\u001b") for line in rest)


@pytest.mark.slow
def test_diff_follows_a_renamed_folder(lab):
    with zones.named(lab, "mover") as zone:
        lab.sh("alcove run --name mover busybox mv /usr /opt")
        assert lab.sh(f"alcove diff {zone.name}").splitlines() == [
            "A /opt", "A /opt/bin", "A /opt/bin/env", "D /usr"]


@pytest.mark.slow
def test_checks_and_a_chosen_port_outlast_the_agent_and_a_suspension(lab):
    check = ["--health-cmd", "[ ! -e /slow ] || sleep 7004", "--health-interval", "500ms",
             "--health-timeout", "2s", "--health-retries", "1"]
    with zones.started(lab, "checked", "-p", "80", *check,
                       command=["httpd", "-f", "-h", "/etc"]) as zone:
        lab.wait_for("alcove ps | grep -F '(healthy)'")
        address = lab.sh("alcove port checked 80")
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
        zone.sh("touch /slow")
        lab.wait_for("alcove ps | grep -F '(unhealthy)'")
        assert "ran out of time" in zone.inspect()["probes"][-1]["output"]
        assert len(zone.audit("exec-ended")) == 1
        lab.sh("alcove suspend checked; alcove resume checked; alcove exec checked rm /slow")
        lab.wait_for("alcove ps | grep -F '(healthy)'")
        assert lab.sh("alcove port checked 80") == address
        assert "nobody" in lab.sh(f"curl -fsS http://{address}/group")
        assert lab.sh("alcove events --since 1h --until 0s -f event=health_status "
                      "-f container=checked --format '{{.Status}}' | tail -n 1"
                      ) == "health_status: healthy"


@pytest.mark.slow
def test_checks_keep_no_idle_zone_awake(lab):
    with zones.started(lab, "dozing", "--idle-suspend", "6s", "--health-cmd", "true",
                       "--health-interval", "2s") as zone:
        lab.wait_for("alcove ps | grep -F suspended")
        assert zone.inspect()["health"] == "healthy"


@pytest.mark.slow
def test_prune_spares_changes_that_await_review(lab):
    with zones.named(lab, "pending") as zone:
        lab.sh("alcove run --name pending -l spare -v /tmp/spared:/w:review busybox touch /w/a")
        result = lab.check("alcove", "container", "prune", "-f", "--filter", "label=spare")
        assert b"neither applied nor discarded" in result.stderr
        assert zone.inspect()["state"] == "shutoff"
    lab.sh("rmdir /tmp/spared")


@pytest.mark.slow
def test_all_tags_are_pushed_and_come_back(lab):
    name = "127.0.0.1:5055/team/app"
    lab.put(Path("/usr/bin/docker-registry"), "/var/tmp/registry/serve")
    lab.write("/var/tmp/registry/settings.yml", json.dumps({
        "version": "0.1", "http": {"addr": "127.0.0.1:5055"}, "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": "/var/tmp/registry/data"}}}).encode())
    pid = lab.sh("cd /var/tmp/registry; setsid ./serve serve settings.yml >log 2>&1 & echo $!")
    try:
        lab.wait_for("curl -fsS http://127.0.0.1:5055/v2/")
        pushed = lab.sh(f"for n in 1 2; do alcove tag busybox {name}:$n; done; "
                        f"alcove push -a {name}")
        assert re.fullmatch(r"([12]: digest: sha256:\w{64} size: \d+\n?){2}", pushed)
        lab.sh(f"alcove rmi {name}:1 {name}:2")
        pulled = lab.check("alcove", "pull", "-q", f"{name}:2")
        assert (pulled.text, pulled.stderr) == (f"{name}:2", b"")
        assert lab.sh(f"alcove run --rm {name}:2 echo back") == "back"
    finally:
        lab.sh(f"kill {pid}; alcove rmi -f {name}:1 {name}:2; rm -r /var/tmp/registry")


@pytest.mark.slow
def test_a_stopped_zones_files_are_listed_and_exported(lab):
    with zones.named(lab, "ended"):
        lab.sh("alcove run --name ended busybox sh -c 'echo kept >/tmp/file'")
        assert lab.sh("alcove export ended | tar -xO tmp/file") == "kept"
        assert lab.run("sh", "-c", "alcove export ended >/dev/full").code == 1
        assert lab.sh("alcove diff ended") == "C /tmp\nA /tmp/file"
