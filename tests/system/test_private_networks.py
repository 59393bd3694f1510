"""Zones that reach each other in private networks, and zones that cannot."""
import contextlib
import io
import json
import re
import tarfile
from pathlib import Path

import pytest

import large_images
import mock_internet
import zones
from agent_checks import assert_refused, await_status, read_until, running
from alcove_lab import images
from large_images import PATIENCE
from test_real_clients import QUERY_COMPILER, SERVER_PACKAGES

MANUAL = Path(__file__).parents[2] / "docs/private-networks.md"
SERVICES = ["sh", "-c", "trap 'exit 0' TERM; /probe whoami 1 & /probe udp-whoami 1 & "
                        "nc -ll -p 7 -e cat & wait"]
# What the image "postgres" does for the recipe, with Debian's packages.
POSTGRES_ENTRY = b"""#!/bin/sh -e
cd /etc/postgresql/*/main
echo 'host all all all scram-sha-256' >> pg_hba.conf
echo "listen_addresses = '*'" >> postgresql.conf
echo "alter user postgres password '$POSTGRES_PASSWORD'" |
    su postgres -c "$(echo /usr/lib/postgresql/*/bin/postgres) --single -D $PWD"
exec pg_ctlcluster --foreground $(ls /etc/postgresql) main start
"""


@pytest.fixture(scope="module")
def image(lab, build):
    name = mock_internet.load_probe_image(lab, build)
    lab.sh("alcove network create lan; alcove network create other")
    yield name
    lab.sh(f"alcove network rm lan other; alcove image rm {name}")


@contextlib.contextmanager
def server(lab, image, name, *options):
    with zones.started(lab, name, *options, image=image, command=SERVICES) as zone:
        await_services(zone)
        yield zone


def await_services(zone):
    zone.sh("until [ $(netstat -lntu | grep -c ':[17] ') = 3 ]; do usleep 20000; done")


@pytest.fixture(scope="module")
def db(lab, image):
    with server(lab, image, "db", "--network", "lan", "--network-alias", "store") as zone:
        yield zone


@pytest.fixture(scope="module")
def app(lab, image, db):
    with server(lab, image, "app", "--network", "lan") as zone:
        yield zone


def address(zone, network="lan"):
    return next(each["address"] for each in zone.inspect()["networks"] if each["name"] == network)


def seen_by(caller, host):
    return caller.sh(f"nc {host} 1 </dev/null")


@contextlib.contextmanager
def talking(caller, host):
    with running(caller.lab, "alcove", "exec", "-i", caller.name, "nc", host, "7") as client:
        client.stdin.write(b"up\n")
        read_until(client, b"up\n")
        yield client


def test_members_reach_each_other_by_name_and_see_each_others_addresses(app, db):
    for name in ("db", "store", "DB.lan", address(db), "app"):
        assert seen_by(app, name) == address(app)
    assert db.sh("/probe udp app 1 hi") == address(db)
    assert app.sh("/probe ping db") == "answered"
    assert "app.lan" in db.sh(f"nslookup {address(app)}")
    assert b"Connection refused" in app.exec("nc", "db", "2").stderr
    sent, echoed = app.sh("head -c 20000 /dev/urandom >/sent; md5sum </sent; "
                          "nc db 7 </sent | md5sum").splitlines()
    assert sent == echoed


def test_both_ends_audit_a_flow_and_it_is_no_egress(lab, app, db):
    seen_by(app, "db")
    for zone, peer, direction in (app, "db", "out"), (db, "app", "in"):
        assert ("tcp", peer, 1, "lan", direction) in {
            tuple(each.get(key) for key in ("protocol", "host", "port", "network", "direction"))
            for each in zone.audit("allowed")}
    assert json.loads(lab.check("alcove", "policy", "suggest", "app").stdout)["allow"] == []
    assert b"bad address" in app.exec("nc", "a.test", "80").stderr


def test_a_zone_is_reached_only_between_joining_and_leaving(lab, image, app, db):
    with server(lab, image, "guest") as guest:
        lab.check("alcove", "network", "connect", "--alias", "visitor", "lan", "guest")
        assert seen_by(app, "visitor") == address(app)
        guests_address = address(guest)
        with talking(app, "guest") as inward, talking(guest, "db") as outward, \
                talking(app, "db") as bystander:
            lab.check("alcove", "network", "disconnect", "lan", "guest")
            assert inward.stdout.read() == outward.stdout.read() == b""
            bystander.stdin.write(b"still\n")
            read_until(bystander, b"still\n")
        lab.check("alcove", "network", "connect", "other", "guest")
        assert b"bad address" in guest.exec("nc", "db", "1").stderr
        assert b"Connection refused" in guest.exec("nc", address(db), "1").stderr
        assert b"Connection refused" in app.exec("nc", guests_address, "1").stderr
        assert b"Connection refused" in app.exec("nc", address(guest, "other"), "1").stderr
        assert "no member" in app.remedy(f"tcp to {guests_address}:1")


def test_what_cannot_be_honoured_is_refused(lab, db):
    for words, code, cause in [
            ("network rm lan", 1, "in use by zone"), ("network create lan", 1, "already"),
            ("network create none", 1, "a mode"),
            ("network create --subnet 8.8.8.0/24 a", 1, "/16"),
            ("create --network nowhere busybox", 125, "no network named nowhere"),
            ("create --network lan --network none busybox", 125, "drop --network none"),
            ("create --network-alias a busybox", 125, "add --network")]:
        assert_refused(lab.run("alcove", *words.split()), code, cause)


@pytest.mark.slow
def test_a_member_restarts_and_its_gateway_is_replaced_while_others_run(lab, app, db):
    before = address(db)
    lab.check("alcove", "stop", "db")
    assert b"Connection refused" in app.exec("nc", "db", "1").stderr
    lab.check("alcove", "start", "db")
    await_services(db)
    assert seen_by(app, before) == address(app)
    lab.sh(f"for pid in $(cat /sys/fs/cgroup/alcove/{db.inspect()['id']}/cgroup.procs); do "
           "[ $(cat /proc/$pid/comm) != alcove-gateway ] || kill -9 $pid; done")
    assert seen_by(app, "db") == address(app)


@pytest.mark.slow
def test_members_need_no_agent_and_the_next_one_can_part_them(lab, app, db):
    expected = address(app).encode()
    with running(lab, "alcove", "exec", "-i", "app", "sh") as shell:
        shell.stdin.write(b"echo ready\n")
        read_until(shell, b"ready\n")
        lab.sh("alcove-lab-agent kill")
        try:
            shell.stdin.write(b"nc db 1 </dev/null\n")
            read_until(shell, expected)
        finally:
            lab.sh("alcove-lab-agent start")
    lab.check("alcove", "network", "connect", "other", "db")
    with talking(app, "db") as client:
        lab.sh("alcove network disconnect lan app; alcove network disconnect other db")
        assert client.stdout.read() == b""
    lab.check("alcove", "network", "connect", "lan", "app")
    assert seen_by(app, "db").encode() == expected


@pytest.mark.slow
def test_a_call_or_a_datagram_wakes_an_idle_member(lab, image, app):
    with server(lab, image, "sleeper", "--network", "lan", "--idle-suspend", "1s") as sleeper:
        await_status(sleeper, state="suspended")
        assert seen_by(app, "sleeper") == address(app)
        await_status(sleeper, state="suspended")
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
        assert app.sh("/probe udp sleeper 1 hi") == address(app)


@pytest.mark.slow
def test_copies_join_under_names_of_their_own(lab, app, db):
    with zones.named(lab, "twin") as twin, zones.named(lab, "later") as later:
        lab.sh("alcove network connect other db; alcove fork --name twin db; "
               "alcove snapshot create db saved; alcove network disconnect other db; "
               "alcove snapshot restore --name later saved; alcove snapshot rm saved")
        assert len({address(each) for each in (db, twin, later)}) == 3
        assert seen_by(app, "twin") == address(app)
        assert seen_by(later, "twin.other") == address(later, "other")
        assert address(twin) not in app.sh("nslookup -type=a store")


@pytest.mark.slow
def test_a_scan_crowds_nothing_out_of_its_targets_audit_log(app, db):
    app.sh("for port in $(seq 1001 1070); do nc db $port 2>/dev/null || true; done")
    ports = {each["port"] for each in db.audit("allowed") if each.get("direction") == "in"}
    assert {None, 1001} <= ports and 1070 not in ports


@pytest.mark.slow
def test_limits_hold_between_members(lab, image, db):
    policy = zones.policy_option(lab, limits={"bytes_out": "10k"})
    with server(lab, image, "metered", "--network", "lan", *policy) as metered:
        assert seen_by(db, "metered") == address(db)
        assert int(metered.sh("head -c 30000 /dev/zero | nc db 7 | wc -c")) <= 10 << 10
        assert "bytes_out" in lab.check("alcove", "denials", "metered").text


@pytest.mark.slow
def test_networks_survive_a_reboot(new_lab):
    lab = new_lab()
    listing = lab.sh("alcove network create lan >/dev/null; alcove run -d --restart always "
                     "--name web --network lan busybox httpd -f -h /etc >/dev/null; "
                     "alcove network ls --json")
    lab.reboot()
    assert lab.sh("alcove network ls --json") == listing
    lab.wait_for("alcove run --rm --network lan busybox wget -qO- web/hostname")


@pytest.fixture
def postgres_image(lab, build, tmp_path):
    debian = images.debian_with(*SERVER_PACKAGES, without=QUERY_COMPILER)
    entry = io.BytesIO()
    with tarfile.open(fileobj=entry, mode="w") as layer:
        images.add_entry(layer, "entry", POSTGRES_ENTRY, mode=0o755)
    images.write_oci_archive(tmp_path / "image", "postgres",
                             [images.only_layer(debian), entry.getvalue()],
                             {"Cmd": ["/entry"], "Env": [images.SEARCH_PATH]})
    with large_images.loaded(lab, build, tmp_path / "image", "postgres"):
        yield


@pytest.mark.slow
def test_the_manuals_application_reaches_its_database(lab, postgres_image):
    [recipe] = re.findall(r"```console\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    try:
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", recipe, re.MULTILINE):
            result = lab.run("sh", "-c", command, timeout=PATIENCE)
            assert re.fullmatch(re.escape(shown.strip()).replace(r"\.\.\.", ".*"), result.text)
            assert (result.code != 0) == ("no response" in shown), result.stderr
    finally:
        lab.sh("alcove rm -f shop-db; alcove network rm -f shop")
