"""What the comparison with Docker cannot show of the verbs and options that come from there."""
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
