"""SPIFFE identities, checked with PyJWT, OpenSSL and gRPC."""
import base64
import hashlib
import json
import re
import subprocess

import grpc
import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_der_private_key

import workload_api
import zones
from agent_checks import ask, assert_refused, running, settings

FOLDER = "/run/alcove/identity"
ID = "spiffe://alcove.internal/zone/known"
SHORT_LIVES = {"token_lifetime": "4s", "certificate_lifetime": "4s"}


@pytest.fixture(scope="module")
def zone(lab, build):
    lab.put(build / "zone-probe", "/tmp/zone-probe")
    with zones.started(lab, "known", "--allow", "a.test", "-u", "nobody",
                       "--audience", "shop", "--audience", "bank") as started:
        lab.check("alcove", "cp", "/tmp/zone-probe", "known:/")
        yield started


@pytest.fixture
def api(zone, tmp_path_factory):
    with workload_api.connected(zone, tmp_path_factory.mktemp("api") / "sock") as connected:
        yield connected


def verified(lab, token, audience="shop", algorithm="ES256"):
    keys = {key["kid"]: jwt.PyJWK(key) for key in ask(lab, "identity", "jwks")["keys"]}
    return jwt.decode(token, keys[jwt.get_unverified_header(token)["kid"]].key, [algorithm],
                      audience=audience, issuer=ask(lab, "identity", "discovery")["issuer"],
                      options={"verify_exp": False, "verify_iat": False})


def token_of(zone):
    return zone.sh(f"cat {FOLDER}/token")


def await_change(zone, name, old):
    zone.sh(f"while [ \"$(cat {FOLDER}/{name})\" = '{old}' ]; do usleep 100000; done")


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def test_the_token_carries_what_was_measured_outside(lab, build, zone):
    claims, status = verified(lab, token_of(zone)), zone.inspect()
    assert claims["sub"] == status["spiffe_id"] == ID
    assert claims["exp"] - claims["iat"] == 300 and claims["iat"] <= int(lab.sh("date +%s")) - 10
    assert (claims["zone_id"], claims["image_digest"]) == (status["id"], status["image_digest"])
    assert claims["kernel_digest"] == digest((build / "zone-kernel").read_bytes())
    policy = lab.check("alcove", "identity", "policy", zone.name).stdout
    assert claims["policy_digest"] == digest(policy) and "a.test" in json.loads(policy)["allow"]
    assert claims["jti"] in [record["serial"] for record in zone.audit("identity")]


def test_a_token_is_for_its_zones_audiences_or_for_no_other_zones(lab, zone):
    assert verified(lab, token_of(zone))["aud"] == ["shop", "bank"]
    token = lab.sh(f"alcove run --rm busybox cat {FOLDER}/token")
    claims = jwt.decode(token, options={"verify_signature": False})
    assert claims["aud"] == [f"urn:alcove:zone:{claims['zone_id']}"]


def test_openssl_completes_mutual_tls_with_the_svid(lab, internet, curl_image):
    lab.sh("alcove identity bundle > /tmp/zones.pem")
    folder = "/var/tmp/internet"
    with running(lab, "openssl", "s_server", "-accept", "198.51.100.1:4433", "-www", "-Verify", "2",
                 "-verify_return_error", "-x509_strict", "-CAfile", "/tmp/zones.pem",
                 "-cert", f"{folder}/site/ca.pem", "-key", f"{folder}/key.pem"), \
            zones.started(lab, "mutual", "--allow", "198.51.100.1", image=curl_image) as zone:
        lab.wait_for("ss -ltn | grep -q :4433")
        client = "printf 'GET /\\r\\n\\r\\n' | openssl s_client -quiet -connect 198.51.100.1:4433"
        page = zone.sh(f"{client} -cert {FOLDER}/svid.pem -key {FOLDER}/svid.key")
        assert "URI:spiffe://alcove.internal/zone/mutual" in page
        assert b"certificate required" in zone.exec("sh", "-c", client).stderr


def test_a_grpc_client_fetches_both_documents(lab, api):
    [svid] = next(api.FetchX509SVID()).svids
    leaf = x509.load_der_x509_certificate(svid.x509_svid)
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [name.value for name in names] == [svid.spiffe_id] == [ID]
    assert (leaf.not_valid_after - leaf.not_valid_before).total_seconds() == 3600
    assert (load_der_private_key(svid.x509_svid_key, None).public_key().public_numbers()
            == leaf.public_key().public_numbers())

    [token] = api.FetchJWTSVID(audience=["billing", "search"]).svids
    assert verified(lab, token.svid, "billing")["aud"] == ["billing", "search"]
    assert api.ValidateJWTSVID(audience="search", svid=token.svid).claims["sub"] == ID
    [bundle] = next(api.FetchJWTBundles()).bundles
    assert jwt.get_unverified_header(token.svid)["kid"] in bundle.value.decode()


def test_the_workload_api_refuses_bad_calls(api, zone):
    token = token_of(zone)
    for call, code in [
            (lambda: api.FetchJWTSVID(audience=["a"], metadata=()), "INVALID_ARGUMENT"),
            (lambda: api.FetchJWTSVID(), "INVALID_ARGUMENT"),
            (lambda: api.FetchJWTSVID(audience=["a\n"]), "INVALID_ARGUMENT"),
            (lambda: api.FetchJWTSVID(audience=["a"], spiffe_id=f"{ID}2"), "PERMISSION_DENIED"),
            (lambda: api.ValidateJWTSVID(audience="other", svid=token), "INVALID_ARGUMENT"),
            (lambda: api.ValidateJWTSVID(audience="shop", svid=f"A{token}"), "INVALID_ARGUMENT")]:
        with pytest.raises(grpc.RpcError) as refusal:
            call()
        assert refusal.value.code().name == code


def test_a_change_of_rules_changes_the_token(lab, zone):
    old = token_of(zone)
    lab.check("alcove", "allow", zone.name, "b.test")
    await_change(zone, "token", old)
    assert verified(lab, old)["policy_digest"] != verified(lab, token_of(zone))["policy_digest"]


def test_rotation_overlaps_and_reaches_open_streams(lab, zone, api):
    old, stream = token_of(zone), api.FetchX509SVID()
    published, first = lab.sh("alcove identity jwks"), next(stream)
    signer = lab.sh("alcove identity rotate")
    assert signer in published and signer != jwt.get_unverified_header(old)["kid"]
    assert next(stream).svids[0].x509_svid != first.svids[0].x509_svid
    assert jwt.get_unverified_header(token_of(zone))["kid"] == signer
    assert verified(lab, old)["sub"] == ID
    lab.sh("alcove identity rotate --revoke")
    with pytest.raises(KeyError):
        verified(lab, old)


def test_documents_are_renewed_under_a_new_agent_and_not_after_the_end(lab):
    with zones.started(lab, "renewed") as zone, settings(lab, identity=SHORT_LIVES):
        for name in "token", "svid.pem", "token", "svid.pem":
            await_change(zone, name, zone.sh(f"cat {FOLDER}/{name}"))
        lab.check("alcove", "stop", zone.name)
        lab.sh("alcove run --rm busybox sh -ec 'old=$(cat $0); while [ $(cat $0) = $old ]; do "
               f"usleep 100000; done' {FOLDER}/token")
        assert zone.audit("identity")[-1]["seq"] < zone.audit("stopped")[-1]["seq"]


def test_a_token_that_nobody_reads_is_renewed_only_when_it_is_opened(lab):
    def issued(zone):
        kinds = [record["kind"] for record in zone.audit("identity")]
        return kinds.count("jwt-svid"), kinds.count("x509-svid")

    with settings(lab, identity={"token_lifetime": "4s"}), zones.started(lab, "unread") as zone:
        # A reader's token keeps being replaced. Four of those outlast the other zone's.
        lab.sh("alcove run --rm busybox sh -ec 'for n in 1 2 3 4; do was=$(stat -c %i $0); "
               "cat $0; while [ $(stat -c %i $0) = $was ]; do usleep 100000; done; "
               f"done' {FOLDER}/token")
        # After a slow start the clock is stepped, which renews both. Age renews only a token.
        tokens, certificates = issued(zone)
        assert tokens == certificates
        now, token = zone.sh(f"date +%s; cat {FOLDER}/token").split()
        assert verified(lab, token, f"urn:alcove:zone:{zone.inspect()['id']}")["exp"] > int(now)
        assert issued(zone)[0] > 1


@pytest.mark.slow
def test_rs256_can_be_chosen_and_reaches_running_zones(lab, zone, api):
    old = token_of(zone)
    with settings(lab, identity={"token_algorithm": "RS256"}):
        # Nothing asks for the keys here, so they are made in the background.
        rs256_header = base64.urlsafe_b64encode(b'{"alg":"RS256",').decode()
        lab.wait_for(f"alcove exec {zone.name} grep -q ^{rs256_header} {FOLDER}/token")
        token = token_of(zone)
        assert verified(lab, token, algorithm="RS256")["sub"] == verified(lab, old)["sub"]
        assert api.ValidateJWTSVID(audience="shop", svid=token).claims["sub"] == ID
        lab.sh("alcove identity rotate --revoke")
        keys = ask(lab, "identity", "jwks")["keys"]
        assert [(key["alg"], *sorted(key)) for key in keys] == [
            ("RS256", "alg", "e", "kid", "kty", "n", "use")] * 2
        assert ask(lab, "identity", "discovery")["id_token_signing_alg_values_supported"] == [
            "RS256"]
    assert lab.sh("alcove identity rotate --revoke") and "RSA" not in lab.sh("alcove identity jwks")


def test_unreadable_records_are_kept_and_end_no_zone(lab, zone):
    keys = "/var/lib/alcove/identity-keys.json"
    measured = f"/var/lib/alcove/zones/{zone.inspect()['id']}/measured.json"
    published = lab.sh("alcove identity jwks")
    lab.sh(f"alcove-lab-agent kill; for file in {keys} {measured}; do "
           "cp -p $file /tmp/whole-${file##*/}; printf '{' >$file; done")
    try:
        lab.sh("alcove-lab-agent start")
        assert zone.sh("echo alive") == "alive"
        assert_refused(lab.run("alcove", "identity", "rotate"), 1, "identity-keys.json is damaged")
        assert_refused(lab.run("alcove", "run", "--rm", "busybox", "true"), 125, "is damaged")
        assert lab.sh(f"cat {keys} {measured}") == "{{"
    finally:
        lab.sh(f"for file in {keys} {measured}; do mv /tmp/whole-${{file##*/}} $file; done")
    assert lab.sh("alcove identity jwks") == published


def test_keys_can_hang_under_the_operators_ca(lab, tmp_path):
    lab.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=fleet "
           "-addext keyUsage=keyCertSign -keyout /tmp/fleet.key -out /tmp/fleet.pem")
    (tmp_path / "root").write_text(lab.sh("cat /tmp/fleet.pem"))
    with settings(lab, identity={"trust_domain": "fleet.example", "ca_file": "/tmp/fleet.pem",
                                 "ca_key_file": "/tmp/fleet.key"}):
        chain = lab.sh(f"alcove run --rm --name member busybox cat {FOLDER}/svid.pem")
        assert lab.sh("alcove identity bundle") == (tmp_path / "root").read_text()
    (tmp_path / "chain").write_text(chain)
    subprocess.run("openssl verify -x509_strict -no_check_time -CAfile root -untrusted chain chain"
                   .split(), cwd=tmp_path, check=True)
    assert "spiffe://fleet.example/zone/member" in subprocess.check_output(
        "openssl x509 -in chain -text".split(), cwd=tmp_path, text=True)


def test_no_private_key_of_the_host_is_shown_and_the_zone_cannot_change_its_files(lab, zone):
    shown = lab.sh("alcove identity jwks; alcove identity bundle; alcove identity bundle --json")
    assert "BEGIN CERTIFICATE" in shown and not re.search(r'PRIVATE|"d"', shown)
    assert zone.sh(f"stat -c '%U %a' {FOLDER}/svid.key") == "nobody 600"
    assert b"Read-only" in zone.exec("rm", f"{FOLDER}/token", options=["-u", "0"]).stderr


def test_identities_can_be_turned_off(lab):
    with settings(lab, identity={"enabled": False}):
        assert lab.sh("alcove run --rm busybox sh -c "
                      "'[ -e /run/alcove ] || echo ${SPIFFE_ENDPOINT_SOCKET-absent}'") == "absent"
        assert_refused(lab.run("alcove", "identity", "jwks"), 1, "turned off")
