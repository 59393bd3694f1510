"""A zone's report. tests/unit/agent/test_report.c has its finer points."""
import json

import pytest

import zones
from agent_checks import assert_refused


@pytest.fixture(scope="module")
def removed(lab, internet, curl_image):
    """The name of a zone that did a bit of everything, and of an earlier one."""
    lab.sh("alcove run --rm --name reported busybox echo earlier; mkdir -p /tmp/reported")
    lab.check("alcove", "secret", "set", "REPORTED", "--host", "a.test", stdin=b"sk-real-value\n")
    try:
        with zones.started(lab, "reported", "--secret", "REPORTED", "--allow", "a.test:80",
                           "-v", "/tmp/reported:/work", image=curl_image) as zone:
            zone.sh("wget -qO- http://a.test/; ! wget -qO- http://b.test/")
            zone.sh('curl -sf --header "Authorization: Bearer $REPORTED" https://a.test/api')
            assert zone.exec("sh", "-c", "exit 7").code == 7
            lab.sh("alcove cp reported:/etc/hostname /tmp/reported/")
            assert "State  running" in lab.sh("alcove report reported")
    finally:
        lab.sh("alcove secret rm -f REPORTED; rm -r /tmp/reported")
    return zone.name


def test_a_removed_zones_report_has_what_it_did(lab, removed):
    report = json.loads(lab.sh(f"alcove report --json {removed}"))

    def column(section, *keys):
        return [tuple(entry[key] for key in keys) for entry in report[section]["entries"]]

    assert (report["state"], report["image"], report["gaps"]) == ("removed", "curl", [])
    assert column("commands", "kind", "exit_code", "reported_by") == [
        ("main", 137, "host"), ("exec", 0, "zone"), ("exec", 0, "zone"), ("exec", 7, "zone"),
        ("cp-out", 0, "zone")]
    assert column("commands", "command")[0] == (zones.IDLE,)
    assert sorted(column("hosts", "host", "port")) == [("a.test", 80), ("a.test", 443)]
    assert column("requests", "request", "count") == [("GET /api", 1)]
    assert column("secrets", "secret", "host") == [("REPORTED", "a.test")]
    assert set(column("denials", "host", "reason")) == {("b.test", "no-rule")}
    assert report["files"]["untracked"] == ["/tmp/reported"]
    assert_refused(lab.run("alcove", "report", "nobody"), 1, "no record of zone 'nobody'")


@pytest.mark.parametrize("option", ["", "--json"])
def test_verify_checks_a_report(lab, removed, option):
    lab.sh(f"alcove report {option} {removed} > /tmp/report; alcove audit key > /tmp/key")
    assert lab.sh("alcove audit verify /tmp/report") == "Intact: a signed report"
    lab.sh("cat /tmp/report | alcove audit verify --key /tmp/key -")
    lab.sh("sed -i s/b.test/c.test/ /tmp/report")
    assert_refused(lab.run("alcove", "audit", "verify", "/tmp/report"), 1, "bad signature")


def test_a_report_has_the_changes_that_nobody_has_looked_at(lab):
    def files(name):
        result = lab.check("alcove", "report", "--json", name)
        section = json.loads(result.stdout)["files"]
        return result.stderr, section["has_run_since"], [
            (entry["path"].removeprefix("/tmp/worked/"), entry["fate"])
            for entry in section["entries"]]

    run = "alcove run --rm -v /tmp/worked:/w:review -w /w --name"
    with zones.named(lab, "worker"):
        lab.sh(f"mkdir /tmp/worked; {run} idler busybox true; {run} worker busybox touch a b")
        assert files("idler") == (b"", False, [])
        assert files("worker") == (b"", False, [("a", "pending"), ("b", "pending")])
        lab.sh("alcove apply worker /w/a")
        assert "Commands: 1, of which 0 failed" in (page := lab.sh("alcove report worker"))
        assert "incomplete" not in page
        lab.sh("rm -r /tmp/worked")
        remarks, *rest = files("worker")
        assert b"may lack the latest" in remarks
        assert rest == [False, [("a", "applied"), ("b", "pending")]]
