"""This build takes over all that an earlier release stored, once that one's zones are stopped."""
import contextlib
import http.client
import io
import json
import lzma
import ssl
import subprocess
import tarfile
import types

import jwt
import pytest

import packages
import releases
import zones
from agent_checks import SETTINGS, ask
from alcove_lab import images

# What the shared lab gets back afterwards.
BORROWED = "/var/lib/alcove /etc/alcove"
PROGRAMS = "/usr/lib/alcove /usr/bin/alcove"
OLD_SETTINGS = {"version": 1, "internal_ranges": ["198.51.100.0/24"],
                "registries": {"*": {"blocked": True}}}
HOST_FOLDER = "/var/tmp/upgraded"
SERVER = ["sh", "-c", "echo before; echo inside >/tmp/index.html; httpd -h /tmp;" + zones.IDLE[-1]]
ONE_JOB = ["sh", "-c", "cat /note /db/row /v/row; echo disk >/note; echo image >/db/row;"
           "echo volume >/v/row; echo ran; nc 198.51.100.2 7 2>/dev/null; exit 3"]
LISTINGS = ["ps -a --json", "image ls --json", "volume ls --json", "secret ls --json",
            "identity jwks", "denials --json", "inspect job", "inspect server", "inspect killed"]
UNSTEADY = {"resident_bytes", "used_bytes"}


@pytest.mark.parametrize("commit", releases.COMMITS)
def test_an_archive_holds_its_commits_sources(commit):
    def files(tar):
        with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
            return {each.name: archive.extractfile(each).read()
                    for each in archive if each.isfile()}

    git = ["git", "-C", packages.SOURCE]
    if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True, timeout=60).returncode:
        pytest.skip("this clone lacks the commit")
    kept = files(lzma.decompress((releases.FOLDER / f"{commit}.tar.xz").read_bytes()))
    folders = {"/".join(name.split("/")[:2]) for name in kept}
    assert kept == files(subprocess.check_output([*git, "archive", commit, *folders], timeout=60))


@contextlib.contextmanager
def empty_host(lab):
    """With no agent and no state. Yields what puts this build's programs back."""
    def restore_programs():
        lab.sh(f"for path in {PROGRAMS}; do if [ -e $path.saved ]; then"
               " rm -r $path; mv $path.saved $path; fi; done")

    assert lab.sh("alcove host info >/dev/null; alcove ps -q") == ""
    lab.sh(f"""alcove-lab-agent kill
        for path in {BORROWED}; do mv $path $path.saved; done
        for path in {PROGRAMS}; do cp -al $path $path.saved; done
        mkdir /etc/alcove {HOST_FOLDER}""")
    try:
        yield restore_programs
    finally:
        lab.run("sh", "-c", "alcove ps -aq | xargs -r alcove rm -f; alcove-lab-agent kill")
        restore_programs()
        lab.sh(f"""for path in {BORROWED}; do rm -rf $path; mv $path.saved $path; done
            rm -r {HOST_FOLDER}; alcove-lab-agent start""")


def key_sent_by(zone, internet):
    """Makes a request with the zone's placeholder, and returns what the server saw."""
    placeholder, trust = zone.sh("echo $KEY; cat $SSL_CERT_FILE").split("\n", 1)
    client = http.client.HTTPConnection("a.test")
    with zone.dial("a.test", 443) as plain, contextlib.closing(client):
        client.sock = ssl.create_default_context(cadata=trust).wrap_socket(
            plain, server_hostname="a.test")
        client.request("GET", "/api", headers={"Host": "a.test",
                                               "Authorization": f"Bearer {placeholder}"})
        client.getresponse().read()
    return internet.requests()[-1]["headers"]["authorization"].removeprefix("Bearer ")


def fill_host(lab, internet, scratch):
    config = {"Env": [images.SEARCH_PATH], "Volumes": {"/db": {}}}
    row = io.BytesIO()
    with tarfile.open(fileobj=row, mode="w") as layer:
        images.add_entry(layer, "db/row")
    images.write_oci_archive(scratch / "image.tar", "app",
                             [images.busybox_layer(), row.getvalue()], config)
    lab.check("alcove", "image", "load", "-t", "app", stdin=(scratch / "image.tar").read_bytes())
    lab.sh("echo first-value | alcove secret set KEY --host a.test; alcove identity rotate")
    assert lab.run("alcove", "run", "--name=job", "-v", "results:/v", "app", *ONE_JOB).code == 3
    lab.sh("alcove allow job b.test:80; alcove create --name unstarted app echo at last")
    lab.check("alcove", "run", "-d", "--name=server", "--restart=unless-stopped", "--secret=KEY",
              "-p", "8080:80", "-v", "data:/v", "-v", f"{HOST_FOLDER}:/host", "app", *SERVER)
    lab.check("alcove", "run", "-d", "--name=killed", "--allow=a.test:80", "app", *zones.IDLE)
    server = zones.Zone(lab, "server")
    server.await_idle()
    server.sh("for each in '' /db /v /host; do seq 100000 >$each/last; done")
    assert key_sent_by(server, internet) == "first-value"
    token = server.sh("cat /run/alcove/identity/token")
    lab.sh("alcove allow server b.test:80; alcove stop server; alcove kill killed")
    return token


@pytest.fixture(scope="module", params=releases.COMMITS)
def before(request, lab, build, internet, tmp_path_factory):
    """What the release showed just before the upgrade."""
    if request.param == "9a54a07" and lab.state.running_instance().machine.suite != "bookworm":
        pytest.skip("that release runs only on Debian 12")
    with empty_host(lab) as restore_programs:
        lab.write(SETTINGS, json.dumps(OLD_SETTINGS).encode())
        releases.install(lab, build, request.param)
        lab.check("alcove-lab-agent", "start")
        token = fill_host(lab, internet, tmp_path_factory.mktemp("upgrade"))
        shown = types.SimpleNamespace(
            listings={listing: ask(lab, *listing.split()) for listing in LISTINGS},
            token=token, audit_key=lab.sh("alcove audit key"), audit=lab.sh("alcove audit --json"),
            agent=lab.sh("sha256sum </proc/$(cat /run/alcove-lab-agent.pid)/exe"))
        restore_programs()
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
        shown.listings_after = {listing: ask(lab, *listing.split()) for listing in LISTINGS}
        yield shown


def assert_kept(old, new, path):
    """A later release may add keys."""
    if isinstance(old, dict):
        for key in old.keys() - UNSTEADY:
            assert_kept(old[key], new[key], f"{path} .{key}")
    elif isinstance(old, list):
        assert len(old) == len(new), path
        for pair in zip(old, new):
            assert_kept(*pair, path)
    else:
        assert old == new, path


def test_all_that_was_listed_is_listed_alike(lab, before):
    assert lab.sh("sha256sum </proc/$(cat /run/alcove-lab-agent.pid)/exe") != before.agent
    assert all(before.listings.values())
    assert_kept(before.listings, before.listings_after, "alcove")
    assert [zone["damage"] for zone in before.listings_after["ps -a --json"]] == [None] * 4


def test_the_audit_log_and_the_identity_keys_go_on(lab, before):
    records = before.audit.splitlines()[:-1]
    assert lab.sh("alcove audit --json").splitlines()[:len(records)] == records
    assert lab.sh("alcove audit key") == before.audit_key
    lab.check("alcove", "audit", "verify")
    lab.check("alcove", "audit", "verify", "-", stdin=before.audit.encode() + b"\n")
    keys = {key["kid"]: jwt.PyJWK(key) for key in ask(lab, "identity", "jwks")["keys"]}
    key = keys[jwt.get_unverified_header(before.token)["kid"]].key
    claims = jwt.decode(before.token, key, ["ES256"], audience="alcove",
                        options={"verify_iat": False, "verify_nbf": False, "verify_exp": False})
    assert claims["sub"].endswith("/zone/server")


def test_stopped_zones_keep_their_logs_rules_and_files(lab, before):
    assert lab.check("alcove", "logs", "job").text == "ran"
    assert [each["rule"] for each in ask(lab, "network", "job")["rules"]] == ["b.test:80"]
    again = lab.run("alcove", "start", "-a", "job")
    assert (again.code, again.text.split()) == (3, ["disk", "image", "volume", "ran"])
    assert lab.sh("alcove start -a unstarted") == "at last"
    assert lab.sh("alcove volume ls -q").split() == ["data", "results"]
    assert lab.sh("alcove run --rm -v results:/v:ro app cat /v/row") == "volume"


def test_a_server_starts_with_its_files_port_rules_and_secret(lab, before, internet):
    server = zones.Zone(lab, "server")
    assert server.ending() == (0, "exited")
    lab.check("alcove", "start", "server")
    lab.wait_for("[ $(alcove logs server | grep -cx before) = 2 ]")
    lab.wait_for("curl -sS http://127.0.0.1:8080/ | grep -x inside")
    sums = server.sh("for each in '' /db /v /host; do md5sum <$each/last; done")
    assert sums.splitlines() == [lab.sh("seq 100000 | md5sum")] * 4

    assert server.sh("wget -qO- http://b.test/") == "hello"
    lab.check("alcove", "revoke", "server", "b.test:80")
    assert server.exec("wget", "-qO-", "http://b.test/").code == 1
    assert "b.test" in json.dumps(ask(lab, "denials", "--json", "server"))

    assert key_sent_by(server, internet) == "first-value"
    lab.sh("echo second-value | alcove secret set KEY")
    assert key_sent_by(server, internet) == "second-value"


def test_a_killed_zone_keeps_its_ending_starts_and_is_removed(lab, before):
    killed = zones.Zone(lab, "killed")
    status = killed.inspect()
    assert killed.ending()[0] == 137
    lab.check("alcove", "start", "killed")
    assert killed.sh("wget -qO- http://a.test/") == "hello"
    lab.check("alcove", "rm", "-f", "killed")
    lab.sh(f"test ! -e /sys/fs/cgroup/alcove/{status['id']};"
           f"test ! -e /var/lib/alcove/zones/{status['id']}")
