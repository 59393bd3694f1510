"""Forks and snapshots: what a copy carries on, and what it must have for itself."""
import hashlib
import json
from pathlib import Path

import jwt
import pytest

import zones
from agent_checks import ask, assert_refused, leaving_nothing, read_until, running
from alcove_lab import images
from copies import TREE, forked, host_tree, keeper, mark, marks, restored, snapshot, tell

SECRET = ["alcove", "secret", "set", "KEY", "--host", "a.test"]
USE_KEY = "curl -so /dev/null -w '%{http_code}' -H \"x-api-key: $KEY\" https://a.test/api"
# Replaces the byte in the middle of a file, which may be shared, with another.
FLIP = """python3 - {} <<'END'
import os, sys
path = sys.argv[1]; data = bytearray(open(path, "rb").read()); data[len(data) // 2] ^= 1
os.unlink(path); open(path, "wb").write(data)
END"""


@pytest.fixture
def parent(lab, internet):
    with keeper(lab, "parent", "--allow", "a.test:7") as zone:
        yield zone


def test_a_family_lives_apart_whoever_goes_first_and_leaves_nothing(lab):
    with leaving_nothing(lab), keeper(lab, "first") as first, forked(first, "second") as second:
        assert marks(second) == {"first"}
        mark(second, "second")
        ids = lab.sh("alcove fork -n 2 --name third second").split()
        with zones.named(lab, "third-1") as one, zones.named(lab, "third-2") as other:
            assert [one.inspect()["id"], other.inspect()["id"]] == ids
            assert marks(first) == {"first"}
            lab.check("alcove", "rm", "-f", "first", "second")
            mark(one, "third")
            with forked(other, "fourth") as fourth:
                lab.check("alcove", "rm", "-f", other.name)
                assert (marks(one), marks(fourth)) == ({"third"}, {"second"})
                lab.sh("alcove stop fourth; alcove start fourth")
                assert fourth.sh("cat /cached /synced") == "second\nsecond"


def test_on_intel_a_zone_is_forked_suspended_and_resumed(intel_lab):
    with keeper(intel_lab, "first") as first, forked(first, "second") as second:
        intel_lab.sh("alcove suspend second; alcove resume second")
        assert marks(second) == {"first"}


def test_a_disk_stays_whole_through_more_forks_than_it_can_have_layers(lab):
    with keeper(lab, "layered") as zone:
        lab.sh("""for round in $(seq 20); do
            alcove exec layered sh -c "seq $round 9999 >/file-$round; sync"
            alcove rm -f $(alcove fork layered); done; alcove restart layered""", timeout=600)
        zone.sh("for round in $(seq 20); do seq $round 9999 | cmp - /file-$round; done")


def test_a_copy_has_its_own_identity_names_randomness_logs_and_trail(lab, parent):
    own = ("hostname; cat /etc/hostname /run/alcove/identity/token; echo; "
           "head -c 16 /dev/urandom | md5sum")
    lab.sh("alcove fork -n 2 --name twin parent")
    with zones.named(lab, "twin-1") as one, zones.named(lab, "twin-2") as other:
        views = [zone.sh(own).split() for zone in (one, other, parent)]
        for values in list(zip(*views))[:4]:
            assert len(set(values)) == 3, values
        status, claims = one.inspect(), jwt.decode(views[0][2], options={"verify_signature": False})
        assert (claims["sub"], claims["zone_id"]) == (status["spiffe_id"], status["id"])
        assert status["spiffe_id"].endswith("/twin-1") and views[0][0] == status["id"][:12]
        assert status["parent"] == parent.inspect()["id"]
        assert status["parent"] in lab.sh("alcove audit --json --zone twin-1")
        one.sh("echo mine >/proc/1/fd/1")
        lab.wait_for("[ $(alcove logs twin-1) = mine ]")
        assert lab.sh("alcove logs twin-2; alcove logs parent") == ""


def test_the_original_keeps_its_clients_and_connections_and_a_copys_are_reset(lab, parent):
    with running(lab, "alcove", "exec", "-i", "parent", "nc", "a.test", "7") as client:
        client.stdin.write(b"before\n")
        read_until(client, b"before\n")
        with forked(parent, "child") as child:
            client.stdin.write(b"after\n")
            assert read_until(client, b"after\n") == b"after\n"
            child.sh("while grep -q ':0007 01' /proc/net/tcp; do usleep 20000; done")
            assert child.sh("echo anew | nc a.test 7") == "anew"
            assert child.exec("nc", "b.test", "7").code != 0


def test_mounts_carry_on_and_each_copy_has_its_own_changes(lab):
    with host_tree(lab) as mounts, keeper(lab, "mounted", *mounts) as zone:
        zone.sh("cat /shared/* /src/one; echo both >/src/one; "
                "(exec 5>>/shared/two; until [ -e /go ]; do usleep 50000; done; hostname >&5; "
                "touch /done) >/dev/null 2>&1 &")
        with forked(zone, "branch") as branch:
            lab.sh(f"echo new >{TREE}/shared/one")
            assert zone.sh("cat /shared/one") == branch.sh("cat /shared/one") == "new"
            assert branch.sh("ls -A /shared") == "one\ntwo"
            name = branch.sh("echo own >/src/two; touch /go; until [ -e /done ]; do usleep 50000; "
                             "done; hostname")
            assert lab.sh(f"cat {TREE}/shared/two") == f"old\n{name}"
            assert lab.sh("alcove changes mounted") == f"M {TREE}/reviewed/one"
            lab.check("alcove", "apply", "branch")
            assert lab.sh(f"cat {TREE}/reviewed/*") == "both\nown"


def test_a_family_shares_one_budget_of_bytes(lab, internet):
    policy = zones.policy_option(lab, allow=["a.test:7000"], limits={"bytes_out": "100k"})
    send = "head -c 40000 /dev/zero | nc a.test 7000"
    whole = hashlib.md5(bytes(40000)).hexdigest()
    with keeper(lab, "limited", *policy) as zone, snapshot(zone, "unspent"), \
            forked(zone, "spender") as copy:
        assert zone.sh(send) == copy.sh(send) == whole
        with restored(lab, "unspent", "late") as late:
            assert late.exec("sh", "-c", send).text != whole


def test_a_family_shares_a_grants_requests_and_a_revoked_secret_stays_so(lab, internet, curl_image):
    lab.check(*SECRET, stdin=b"sk-real-0123456789abcdef")
    policy = zones.policy_option(lab, secrets=[{"name": "KEY", "requests": 3}])
    try:
        with keeper(lab, "keyed", *policy, image=curl_image) as zone, snapshot(zone, "trusted"), \
                forked(zone, "copy") as copy:
            assert [each.sh(USE_KEY) for each in (zone, copy, copy, zone)] == ["200"] * 3 + ["403"]
        with keeper(lab, "keyed", "--secret", "KEY", image=curl_image) as zone, \
                snapshot(zone, "trusted"):
            with restored(lab, "trusted", "early") as early:
                assert early.sh(USE_KEY) == "200"
            lab.check("alcove", "secret", "rm", "-f", "KEY")
            internet.requests()
            with zones.named(lab, "late") as late:
                lab.run("alcove", "snapshot", "restore", "--name", "late", "trusted")
                assert late.exec("sh", "-c", USE_KEY).text != "200"
            assert not any("sk-real" in json.dumps(each) for each in internet.requests())
    finally:
        lab.run("alcove", "secret", "rm", "-f", "KEY")


def test_a_writable_volume_is_named_and_a_read_only_one_is_shared(lab):
    lab.sh("alcove run --rm -v kept:/data busybox sh -c 'echo stored >/data/file'")
    try:
        with keeper(lab, "writer", "-v", "kept:/data"):
            assert_refused(lab.run("alcove", "fork", "writer"), 1, "the volume kept at /data")
        with keeper(lab, "reader", "-v", "kept:/data:ro") as zone, forked(zone, "copy") as copy:
            assert copy.sh("cat /data/file") == "stored"
    finally:
        lab.check("alcove", "volume", "rm", "kept")


def test_a_bad_request_is_refused_and_leaves_nothing(lab, parent):
    listing = "alcove ps -aq; ls -A /var/lib/alcove/snapshots /var/lib/alcove/zones"
    before = lab.sh(listing)
    for arguments, cause in [
        ("fork --name parent parent", "is taken"),
        ("fork -n 0 parent", "count"),
        ("fork -n 2 -p 8080:80 parent", "only one zone can have a published port"),
        ("snapshot create parent ../up", "name"),
        ("snapshot restore missing", "missing"),
        ("snapshot rm missing", "missing"),
    ]:
        assert_refused(lab.run("alcove", *arguments.split()), 1, cause)
    assert lab.sh(listing) == before


def test_two_cpus_carry_on_in_a_fork_and_through_a_suspension(lab):
    with keeper(lab, "wide", "--cpus", "2") as zone:
        zone.sh("for cpu in 1 2; do taskset $cpu sh -c 'while :; do : >/alive-$0; done' $cpu "
                ">/dev/null 2>&1 & done")
        with forked(zone, "copy") as copy:
            lab.sh("alcove rm -f wide; alcove suspend copy; alcove resume copy")
            copy.sh("rm -f /alive-*; until ls /alive-1 /alive-2; do usleep 20000; done")


def test_a_copy_that_cannot_start_leaves_the_original_running(lab):
    with leaving_nothing(lab), keeper(lab, "holder", "-p", "8080:80") as zone:
        assert_refused(lab.run("alcove", "fork", "-p", "8080:80", "holder"), 1, "already in use")
        assert tell(zone, "get") == "first"


def test_a_snapshot_outlives_its_zone_and_holds_its_image(lab):
    lab.check("alcove", "image", "load", "-t", "fleeting",
              stdin=images.busybox_with(images.programs_layer(Path("/usr/bin/true"))))
    with keeper(lab, "source", image="fleeting") as source, snapshot(source, "kept"):
        mark(source, "later")
        lab.check("alcove", "rm", "-f", "source")
        assert_refused(lab.run("alcove", "image", "rm", "fleeting"), 1, "a snapshot does")
        [listed] = ask(lab, "snapshot", "ls", "--json")
        assert listed["name"] == "kept" and listed["state_bytes"] < 128 << 20
        with restored(lab, "kept", "again") as again:
            lab.check("alcove", "snapshot", "rm", "kept")
            assert marks(again) == {"first"}
            seconds = lab.sh("date +%s; alcove exec again date +%s; date +%s").split()
            assert int(seconds[0]) - 1 <= int(seconds[1]) <= int(seconds[2]) + 1
            lab.check("alcove", "restart", "again")
            assert again.sh("cat /synced") == "first"
    lab.check("alcove", "image", "rm", "fleeting")


def test_a_damaged_snapshot_is_refused_with_the_cause(lab):
    with leaving_nothing(lab), keeper(lab, "source") as zone, snapshot(zone, "sound") as sound:
        broken = sound.replace("sound", "broken")
        for damage, cause in [
            (FLIP.format("state"), "a checksum is wrong"),
            ("head -c 1000000 state >cut; mv cut state", "it is cut short"),
            ("rm state", "its file state is missing"),
            ("layer=$(ls -S disk* | head -1); cp --sparse=always $layer new; mv new $layer; "
             "echo x | dd of=$layer bs=1 seek=2000 conv=notrunc", "damaged"),
            ("echo { >new; mv new snapshot.json", "snapshot.json"),
            ("jq .version=99 snapshot.json >new; mv new snapshot.json", "newer"),
        ]:
            lab.sh(f"cp -al {sound} {broken}; cd {broken}; {damage}")
            try:
                assert_refused(lab.run("alcove", "snapshot", "restore", "broken"), 1, cause)
            finally:
                lab.check("alcove", "snapshot", "rm", "broken")


@pytest.mark.slow
def test_a_snapshot_holds_its_volumes(lab):
    lab.sh("alcove volume create --size 64m shelf")
    with zones.named(lab, "reader"):
        lab.sh("alcove run --rm -v shelf:/v busybox true && "
               "alcove run -d --name reader -v shelf:/v:ro busybox sleep 999 && "
               "alcove snapshot create reader shelved")
    assert b"the snapshot shelved" in lab.run("alcove", "volume", "rm", "shelf").stderr
    assert "shelf" not in lab.sh("alcove volume ls -qf dangling=true; alcove volume prune -a")
    lab.sh("alcove snapshot rm shelved && alcove volume rm shelf")
