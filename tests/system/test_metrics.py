"""Who may read the metrics."""
import pytest

import zones
from agent_checks import settings

TOKEN = "a-token-of-the-scraper"


def status_for(lab, uid, *options, address="127.0.0.1"):
    answer = lab.check("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "curl",
                       "-si", *options, f"http://{address}:9464/metrics").text
    status = int(answer.split()[1])
    assert ("alcove_" in answer) == (status == 200)
    return status


@pytest.fixture
def member(lab):
    lab.sh("cp /etc/passwd /etc/group /tmp; echo scraper:x:4400:4400::/:/bin/false >> /etc/passwd;"
           "sed -i /^alcove:/d /etc/group; echo alcove:x:4401:scraper >> /etc/group")
    yield 4400
    lab.sh("cp /tmp/passwd /tmp/group /etc")


def test_only_those_whom_the_api_admits_may(lab, member):
    assert [status_for(lab, uid) for uid in (0, member, 65534, 4321)] == [200, 200, 401, 401]
    assert status_for(lab, 4321, "-H", "Authorization: Bearer ") == 401


def test_a_scraper_needs_the_token_and_so_does_a_zone(lab, internet):
    lab.write("/tmp/token", f"{TOKEN}\n".encode())
    with settings(lab, metrics={"listen": "[::]:9464", "token_file": "/tmp/token"}):
        assert [status_for(lab, 0, address=each) for each in ("127.0.0.1", "[::1]")] == [200, 200]
        assert [status_for(lab, 4321, "-H", f"authorization: Bearer {token}")
                for token in (TOKEN, TOKEN[:-1], TOKEN + "s")] == [200, 401, 401]
        url = "http://198.51.100.1:9464/metrics"
        assert " 401 " in lab.sh(f"nsenter --net=/run/netns/internet curl -si {url}")
        with zones.started(lab, "curious", "--allow", "198.51.100.1:9464",
                           "--allow", "192.0.0.1:9464") as zone:
            for each in url, "http://192.0.0.1:9464/metrics":
                assert b" 401 " in zone.exec("wget", "-qO-", each).stderr
