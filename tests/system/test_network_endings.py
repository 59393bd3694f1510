"""What a zone has sent arrives however it ends, and a stream that is cut never looks complete."""
import contextlib

import pytest

import mock_internet
import zones
from agent_checks import read_until, running
from mock_internet import ADDRESS, FOLDER

SINK, CHATTY_SINK = 7002, 7003
RULE = f"{ADDRESS}:{SINK}"
LOG = "/var/log/alcove-agent.log"


@pytest.fixture(autouse=True)
def stalled_reader(internet):
    internet.stall()


@pytest.fixture(scope="module")
def probe_image(lab, build):
    return mock_internet.load_probe_image(lab, build)


def as_probe(probe_image, *arguments):
    return {"image": probe_image, "command": ["/probe", *map(str, arguments)]}


def await_flood(zone):
    """How many bytes the probe could write before it had to wait."""
    zone.lab.wait_for(f"alcove logs {zone.name} | grep -q '^[0-9]'")
    return int(zone.lab.check("alcove", "logs", zone.name).text.split()[-1])


def await_gone(zone):
    """Its gateway may still be there."""
    members = f"/sys/fs/cgroup/alcove/{zone.inspect()['id']}/cgroup.procs"
    zone.lab.wait_for(f"! sed 's|.*|/proc/&/comm|' {members} | xargs -r cat | grep -q vmm")


@contextlib.contextmanager
def sending(lab):
    """A zone with a connection to the sink that it never closes."""
    with zones.started(lab, "sending", "--allow", RULE, command=[
            "nc", ADDRESS, str(SINK), "-e", "sh", "-c", "echo half; sleep 1000000"]) as zone:
        lab.wait_for("[ $(alcove network sending | jq .bytes_out) = 5 ]")
        yield zone


@pytest.mark.parametrize("port", [SINK, CHATTY_SINK])
def test_all_arrives_at_a_reader_that_begins_after_the_zone_has_gone(lab, internet, probe_image,
                                                                     port):
    with zones.started(lab, "sender", "--allow", ADDRESS,
                       **as_probe(probe_image, "flood", ADDRESS, port)) as zone:
        sent = await_flood(zone)
        await_gone(zone)
        assert internet.release() == f"{sent} end"
        assert zone.ending()[0] == 0


def test_all_arrives_at_a_half_closed_client_of_a_published_port(lab, internet, probe_image):
    with zones.started(lab, "server", "-p", "7002:80",
                       **as_probe(probe_image, "flood-client", 80)) as zone:
        lab.wait_for("alcove logs server | grep -q ready")
        with running(lab, "env", "-C", FOLDER, "python3", "sink.py", "7002"):
            sent = await_flood(zone)
            await_gone(zone)
            assert internet.release() == f"{sent} end"


@pytest.mark.parametrize("victim", ["alcove-vmm", "alcove-gateway"])
def test_a_killed_helper_leaves_a_reset(lab, internet, victim):
    with sending(lab) as zone:
        members = f"/sys/fs/cgroup/alcove/{zone.inspect()['id']}/cgroup.procs"
        lab.sh(f"kill -9 $(ps -o pid=,comm= -p $(paste -sd, {members}) | grep {victim} | "
               "awk '{print $1}')")
        assert internet.release().endswith(" reset")
        if "vmm" in victim:
            lab.wait_for(f"grep -q 'zone sending ended, and 1 of its connections' {LOG}")


@pytest.mark.parametrize("cut", [f"alcove revoke sending {RULE}", "kill -9 {broker}"],
                         ids=["revoked", "broker-killed"])
def test_a_vmm_that_does_not_let_go_of_its_socket_loses_it(lab, internet, cut):
    with sending(lab) as zone:
        status = zone.inspect()
        vmm, members = status["vmm_pid"], f"/sys/fs/cgroup/alcove/{status['id']}/cgroup.procs"
        broker = lab.sh(f"grep -vx {vmm} {members}")
        sockets = [set(lab.sh(f"readlink /proc/{pid}/fd/* | grep socket:").split())
                   for pid in (vmm, broker)]
        assert len(sockets[0] & sockets[1]) == 1
        lab.sh(f"kill -STOP {vmm}")
        try:
            lab.sh(cut.format(broker=broker))
            assert internet.release().endswith(" reset")
        finally:
            lab.sh(f"kill -CONT {vmm}")


def test_a_zones_own_reset_is_passed_on(lab, internet, probe_image):
    with zones.started(lab, "aborting", "--allow", RULE, image=probe_image) as zone:
        zone.sh(f"/probe abort {ADDRESS} {SINK}")
        assert internet.release().endswith(" reset")


def test_a_revoked_rule_cuts_the_delivery_short_with_a_reset(lab, internet, probe_image):
    with zones.started(lab, "sender", "--allow", RULE,
                       **as_probe(probe_image, "flood", ADDRESS, SINK)) as zone:
        await_flood(zone)
        await_gone(zone)
        lab.check("alcove", "revoke", "sender", RULE)
        assert zone.ending()[0] == 0
        assert internet.release().endswith(" reset")


@pytest.mark.slow
def test_a_reader_that_never_reads_gets_a_reset_in_the_end(lab, internet, probe_image):
    with zones.started(lab, "ignored", "--allow", RULE,
                       **as_probe(probe_image, "flood", ADDRESS, SINK)) as zone:
        lab.wait_for(f"grep -q 'zone ignored ended, and 1 of its connections' {LOG}", timeout=200)
        assert zone.ending()[0] == 0
        assert internet.release().endswith(" reset")


def upload(size, then):
    return ["sh", "-c", f"""
        {{ printf 'POST /sink HTTP/1.1\\r\\nHost: a.test\\r\\nContent-Length: 800000\\r\\n\\r\\n'
           head -c {size} /dev/zero; echo sent >&2; {then}; }} |
        openssl s_client -quiet -no_ign_eof -nocommands -connect a.test:443"""]


def test_all_arrives_through_opened_tls_at_a_limited_rate(lab, internet, curl_image):
    policy = zones.policy_option(lab, allow=["POST https://a.test/sink"],
                                 limits={"bandwidth": "120k"})
    with zones.started(lab, "uploader", *policy, image=curl_image, command=upload(800000, ":")):
        assert internet.release() == "800000 end"


def test_opened_tls_ends_with_a_reset_if_the_zone_is_lost(lab, internet, curl_image):
    with zones.started(lab, "uploader", "--allow", "POST https://a.test/sink",
                       image=curl_image) as zone, \
            running(lab, "alcove", "exec", "uploader", "sh", "-c",
                    "exec 2>&1;" + upload(10, "sleep 1000000")[2]) as client:
        read_until(client, b"sent\n")
        lab.wait_for("[ $(alcove network uploader | jq .requests) = 1 ]")
        lab.sh(f"kill -9 {zone.inspect()['vmm_pid']}")
        assert internet.release().endswith(" reset")
