"""Secrets that a zone uses and never holds, and rules by method and path."""
import base64
import contextlib
import json
import re
import socket
import ssl
from pathlib import Path

import h2.connection
import h2.events
import pytest
import websocket

import lent_memory
import mock_internet
import zones
from agent_checks import ask, assert_refused, await_status, read_until, running
from alcove_lab import images

VALUE = "sk-real-9f8e7d6c5b4a39281706"
HOSTS = ["--host", "a.test", "--host", "a.test:8443", "--host", "x.c.test"]
AS_KEY = '-H "Authorization: Bearer $KEY"'


def store(lab, name, value, *options):
    lab.check("alcove", "secret", "set", name, *options, stdin=value.encode() + b"\n")


@contextlib.contextmanager
def stored(lab, name, value, *options):
    store(lab, name, value, *options)
    try:
        yield
    finally:
        lab.check("alcove", "secret", "rm", "-f", name)


@pytest.fixture(scope="module")
def zone(lab, internet, curl_image):
    with stored(lab, "KEY", VALUE, *HOSTS), zones.started(
            lab, "keyed", "--secret", "KEY", "--allow", "b.test", "--allow", "a.test:80",
            image=curl_image) as started:
        lab.check("alcove", "cp", f"{mock_internet.FOLDER}/site/ca.pem", "keyed:/mock.pem")
        started.placeholder = started.sh("echo $KEY")
        started.trust = started.sh("cat $SSL_CERT_FILE")
        yield started


@pytest.fixture(autouse=True)
def forget_requests(internet):
    internet.requests()


def curl(zone, arguments):
    return zone.exec("sh", "-c", f"curl -sS {arguments}")


def status_of(zone, arguments):
    return int(curl(zone, f"-o /dev/null -w '%{{http_code}}' {arguments}").text)


def keys_seen(internet):
    return [request["headers"].get("authorization") for request in internet.requests()]


def reasons(zone):
    return {record["reason"] for record in zone.audit("denied")}


@contextlib.contextmanager
def tls(zone, port=443, protocol="http/1.1"):
    context = ssl.create_default_context(cadata=zone.trust)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols([protocol])
    with zone.dial("a.test", port) as plain, \
            context.wrap_socket(plain, server_hostname="a.test") as secure:
        yield secure


def test_the_server_gets_the_value_and_its_echo_gives_only_the_placeholder(zone, internet):
    answer = curl(zone, f"-i {AS_KEY} https://a.test/api").text
    assert keys_seen(internet) == [f"Bearer {VALUE}"]
    assert VALUE not in answer and answer.count(f"Bearer {zone.placeholder}") == 2
    use = zone.audit("secret-used")[-1]
    assert (use["secret"], use["host"], use["request"]) == ("KEY", "a.test", "GET /api")


def test_only_a_header_for_keys_is_filled_in(zone, internet):
    curl(zone, f'{AS_KEY} -H "X-Other: $KEY" -d "$KEY" "https://a.test/api/a%2fb?q=$KEY"')
    [request] = internet.requests()
    assert request["path"] == f"/api/a%2fb?q={zone.placeholder}"
    assert request["body"] == request["headers"]["x-other"] == zone.placeholder
    assert request["headers"]["authorization"] == f"Bearer {VALUE}"


def test_a_secret_with_only_a_host_goes_where_the_client_puts_it(zone, internet):
    curl(zone, '-H "x-api-key: $KEY" "https://a.test/api/?key=$KEY&alt=sse"')
    [request] = internet.requests()
    assert request["path"] == "/api/?alt=sse"
    assert request["headers"]["x-api-key"] == request["headers"]["x-goog-api-key"] == VALUE


def test_basic_authentication_is_filled_in_and_taken_out(zone, internet):
    real = base64.b64encode(f"git:{VALUE}".encode()).decode()
    assert real not in curl(zone, '-i -u "git:$KEY" https://a.test/api').text
    assert keys_seen(internet) == [f"Basic {real}"]


def test_another_host_and_plain_http_never_get_the_value(zone, internet):
    zone.sh("cat /mock.pem $SSL_CERT_FILE > /both.pem")
    followed = curl(zone, f"--location-trusted {AS_KEY} --cacert /both.pem https://a.test/redirect")
    assert followed.code == 0, followed.stderr
    curl(zone, f"{AS_KEY} http://a.test/api")
    assert keys_seen(internet) == [f"Bearer {key}" for key in (VALUE, *[zone.placeholder] * 2)]


def test_tls_is_opened_only_where_there_is_a_secret(zone):
    # curl also reads the system's folder of roots, which has the zone's CA.
    only_the_mock = "--cacert /mock.pem --capath /tmp"
    assert curl(zone, f"{only_the_mock} https://b.test/").text == "hello"
    assert curl(zone, f"{only_the_mock} https://a.test/").code == 60


def test_tls_without_a_name_is_opened_as_the_host_that_allowed_it(lab, internet, curl_image):
    with stored(lab, "ONLY", VALUE, "--host", "a.test"), \
            zones.started(lab, "nameless", "--secret", "ONLY=KEY", image=curl_image) as zone:
        assert curl(zone, "https://a.test/").text == "hello"
        by_address = f"-k {AS_KEY} https://{mock_internet.ADDRESS}/api"
        assert status_of(zone, f"-H 'Host: a.test' {by_address}") == 200
        assert status_of(zone, f"-H 'Host: b.test' {by_address}") == 421
        assert keys_seen(internet) == [f"Bearer {VALUE}"]


def test_the_chain_passes_strict_verification(zone):
    assert zone.sh("""
        openssl s_client -connect a.test:443 -servername a.test </dev/null >/leaf.pem 2>/dev/null
        openssl verify -x509_strict -verify_hostname a.test -purpose sslserver /leaf.pem
    """) == "/leaf.pem: OK"


def test_the_name_the_host_and_the_servers_certificate_must_agree(zone, internet):
    assert status_of(zone, f"{AS_KEY} -H 'Host: b.test' https://a.test/api") == 421
    assert curl(zone, f"{AS_KEY} https://x.c.test/api").code == 35
    assert internet.requests() == []
    assert {"wrong-name", "certificate"} <= reasons(zone)


def test_a_key_of_the_zones_own_is_refused_unless_the_policy_allows_it(lab, zone, internet):
    own = "-H 'Authorization: Bearer mine-0123456789abcdef' https://a.test/api"
    assert status_of(zone, own) == 403 and "own-key" in reasons(zone)
    assert internet.requests() == []
    key = re.search(r"see (\w+) in its policy", zone.remedy("tcp to a.test:443"))[1]
    with zones.started(lab, "lenient", "--secret", "KEY",
                       *zones.policy_option(lab, **{key: True}), image="curl") as lenient:
        assert status_of(lenient, own) == 200
        assert status_of(lenient, "https://a.test/api/?api_key=mine") == 200
        assert lenient.sh("echo $KEY") != zone.placeholder
        assert lenient.sh("cat $SSL_CERT_FILE") != zone.trust


def test_a_key_of_the_zones_own_in_a_query_is_refused_too(zone, internet):
    for query in "q=1&key=AIzaSyMine0123456789abc", "%61ccess_token=mine":
        assert status_of(zone, f"{AS_KEY} 'https://a.test/api/?{query}'") == 403
    assert internet.requests() == []
    assert status_of(zone, f'{AS_KEY} "https://a.test/api/?key=colour&api_key=$KEY"') == 200


@pytest.mark.parametrize("fields", [
    "Content-Length: 4\r\nTransfer-Encoding: chunked", "Host: a.test", "X-A: 1\r\n folded",
    "X-A: 1\nX-B: 2", "Content-Length: 1\r\nContent-Length: 2", "X A: 1"])
def test_a_request_that_servers_could_read_in_two_ways_is_refused(zone, internet, fields):
    with tls(zone) as connection:
        connection.sendall(f"POST /api HTTP/1.1\r\nHost: a.test\r\n{fields}\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 400")
    assert internet.requests() == []


def test_many_requests_share_one_connection_to_the_server(zone):
    answers = curl(zone, f"-i {AS_KEY} 'https://a.test/api/[1-20]'").text
    ports = re.findall(r"X-Port: (\d+)", answers)
    assert ports == ports[:1] * 20 and answers.count("Content-Length: ") == 20


def test_large_bodies_stream_both_ways(zone, internet):
    answer = zone.sh("seq 200000 | curl -sS -T - -X POST https://a.test/api | wc -c")
    [request] = internet.requests()
    assert len(request["body"]) == 1_288_895 and int(answer) == len(json.dumps(request))


def test_http2_with_trailers(zone, internet):
    client, events = h2.connection.H2Connection(), []
    client.initiate_connection()
    client.send_headers(1, {":method": "POST", ":scheme": "https", ":authority": "a.test:8443",
                            ":path": "/api", "authorization": zone.placeholder}.items())
    client.send_data(1, b"upload")
    client.send_headers(1, [("x-sum", "6")], end_stream=True)
    with tls(zone, 8443, "h2") as connection:
        assert connection.selected_alpn_protocol() == "h2"
        while not any(isinstance(event, h2.events.StreamEnded) for event in events):
            connection.sendall(client.data_to_send())
            assert (data := connection.recv(65536))
            events += client.receive_data(data)
    [request] = internet.requests()
    assert (request["body"], request["headers"]["x-sum"]) == ("upload", "6")
    assert request["headers"]["authorization"] == VALUE
    [trailers] = [each.headers for each in events if isinstance(each, h2.events.TrailersReceived)]
    assert trailers == [(b"x-seen", zone.placeholder.encode())]
    assert VALUE.encode() not in b"".join(getattr(event, "data", b"") for event in events)


def test_an_http2_upload_arrives_whole_after_the_client_has_hung_up(zone, internet):
    client, events = h2.connection.H2Connection(), []

    def exchange_until(kind):
        while not any(isinstance(event, kind) for event in events):
            connection.sendall(client.data_to_send())
            assert (data := connection.recv(65536))
            events.extend(client.receive_data(data))

    internet.stall()
    client.initiate_connection()
    with tls(zone, 8443, "h2") as connection:
        exchange_until(h2.events.WindowUpdated)
        client.send_headers(1, {":method": "POST", ":scheme": "https", ":authority": "a.test:8443",
                                ":path": "/sink"}.items())
        for last in [False] * 19 + [True]:
            client.send_data(1, bytes(10000), end_stream=last)
        client.ping(bytes(8))
        exchange_until(h2.events.PingAckReceived)
        connection.shutdown(socket.SHUT_WR)
        zone.sh("until netstat -tn | grep -q ':8443 .*\\(FIN_WAIT2\\|TIME_WAIT\\)'; do "
                "usleep 20000; done")
        assert internet.release() == "200000 end"


def test_each_server_sent_event_arrives_as_it_is_sent(lab, zone):
    with running(lab, "alcove", "exec", zone.name, "sh", "-c",
                 f"curl -sSN {AS_KEY} https://a.test/events") as client:
        assert read_until(client, b"\n\n") == b"data: first\n\n"
        lab.check("touch", f"{mock_internet.FOLDER}/go")
        assert read_until(client, b"\n\n") == f"data: Bearer {zone.placeholder}\n\n".encode()


def test_a_websocket(zone, internet):
    with tls(zone) as connection:
        client = websocket.create_connection("wss://a.test/socket", socket=connection,
                                             header={"Authorization": zone.placeholder})
        client.send("hello ")
        assert client.recv() == f"hello {zone.placeholder}"
    assert keys_seen(internet) == [VALUE]


def test_setting_rotates_and_removing_revokes_at_once(lab, internet, curl_image):
    with stored(lab, "TURNING", "first-value", "--host", "a.test", "--header", "X-Api-Key"), \
            zones.started(lab, "rotated", "--secret", "TURNING=KEY", image=curl_image) as zone:
        call = f'-H "x-api-key: $KEY" {AS_KEY} https://a.test/api'
        curl(zone, call)
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
        store(lab, "TURNING", "second-value")
        curl(zone, call)
        lab.check("alcove", "secret", "rm", "TURNING")
        assert curl(zone, call).code == 6
        seen = [each["headers"] for each in internet.requests()]
        assert [each["x-api-key"] for each in seen] == ["first-value", "second-value"]
        assert all("placeholder" in each["authorization"] for each in seen)
        assert ask(lab, "network", zone.name)["secrets"][0]["state"] == "revoked"


@pytest.mark.parametrize("terms, state, uses", [({"requests": 2}, "spent", 2),
                                                ({"expires_after": "1ms"}, "expired", 0)])
def test_a_grant_ends(lab, zone, internet, terms, state, uses):
    policy = zones.policy_option(lab, secrets=[{"name": "KEY", **terms}])
    with zones.started(lab, "rationed", *policy, image="curl") as rationed:
        curl(rationed, f"{AS_KEY} 'https://a.test/api/[1-3]'")
        assert len(internet.requests()) == uses
        assert ask(lab, "network", "rationed")["secrets"][0]["state"] == state
        assert "secret-ended" in reasons(rationed)


def test_rules_by_method_and_path(lab, internet, curl_image):
    with zones.started(lab, "scoped", "--allow", "GET https://a.test/api/open/*",
                       image=curl_image) as zone:
        assert status_of(zone, "--path-as-is https://a.test/api/x/../%6fpen/a") == 200
        for denied in ("-X DELETE https://a.test/api/open/a", "https://a.test/api/closed",
                       "--path-as-is https://a.test/api/open/../closed",
                       "https://a.test/api/open/..%2fclosed",
                       "-H 'X-HTTP-Method-Override: DELETE' https://a.test/api/open/a"):
            assert status_of(zone, denied) == 403
        command = re.search("'(.*)' shows them", zone.remedy("tcp to a.test:443"))[1]
        assert "DELETE /api/open/a" in lab.sh(command)
        assert curl(zone, "http://a.test/api/open/a").code == 7
        assert [request["path"] for request in internet.requests()] == ["/api/open/a"]
        lab.check("alcove", "allow", zone.name, "DELETE https://a.test/api/open/a")
        assert status_of(zone, "-X DELETE https://a.test/api/open/a") == 200


def test_a_secret_can_be_bound_to_an_image(lab, curl_image):
    with stored(lab, "BOUND", VALUE, "--host", "a.test", "--image", curl_image):
        lab.check("alcove", "run", "--rm", "--secret", "BOUND", curl_image, "true")
        assert_refused(lab.run("alcove", "run", "--rm", "--secret", "BOUND", "busybox", "true"),
                       125, "is only for the image")


def test_a_removed_secret_is_not_brought_back_by_a_rotation_beside_it(lab):
    assert lab.sh(f"""for round in $(seq 15); do
        echo {VALUE} | alcove secret set RACED --host a.test >/dev/null
        echo {VALUE} | alcove secret set RACED >/dev/null 2>&1 &
        alcove secret rm RACED >/dev/null; wait
        alcove secret ls -q | grep RACED || true
    done; alcove secret rm -f RACED >/dev/null""") == ""


def test_an_edited_binding_does_not_decrypt(lab):
    with stored(lab, "EDITED", VALUE, "--host", "a.test"):
        lab.sh("sed -i s/a.test/b.test/ /var/lib/alcove/secrets/EDITED.json")
        assert_refused(lab.run("alcove", "run", "--rm", "--secret", "EDITED", "busybox", "true"),
                       125, "cannot decrypt")


@pytest.mark.parametrize("arguments, value, cause", [
    ("S", VALUE, "with --host"), ("S --host a.test", "", "no value"),
    ("S --host a.test", "short", "8 to 4096"), ("S --host a.test", "two\nlong lines", "one line"),
    ("S --host 10.0.0.0/8", VALUE, "is not HOST"), ("../S --host a.test", VALUE, "name"),
    ("S --host a.test --header Host", VALUE, "cannot hold a secret"),
    ("S --host a.test --aws", VALUE, "ID:SECRET"),
    ("S --host a.test --aws --header X-Key", f"id:{VALUE}", "goes into no header")])
def test_a_bad_secret_is_refused(lab, arguments, value, cause):
    result = lab.run("alcove", "secret", "set", *arguments.split(), stdin=value.encode())
    assert_refused(result, 1, cause)
    assert "S" not in lab.sh("alcove secret ls -q").split()


def test_a_policy_pauses_or_kills_after_denials(lab, internet):
    for action, state in ("pause", "paused"), ("kill", "shutoff"):
        policy = zones.policy_option(lab, on_denials={"count": 3, "action": action})
        with zones.started(lab, "prying", *policy, command=[
                "sh", "-c", "while :; do nc 198.51.100.2 7; sleep 0.1; done"]) as zone:
            await_status(zone, state=state)
            assert zone.audit("denial-limit")[-1]["action"] == action


def test_a_used_secret_is_nowhere_to_be_found(new_lab, tmp_path):
    """The emulator dumps the whole pool, which holds all of the zone's memory."""
    lab, control = new_lab("--memory", "1G"), "control-1a2b3c4d5e6f"
    lab.check("alcove", "image", "load", "-t", "curl",
              stdin=images.busybox_with(images.programs_layer(Path("/usr/bin/curl"))))
    store(lab, "KEY", VALUE, "--host", "a.test")
    script = (f"curl -sSi {AS_KEY} -H \"X-Control: $CONTROL\" https://a.test/api | tee /answer; "
              "sync; echo done; sleep 1000000")
    with mock_internet.running(lab) as internet, zones.started(
            lab, "searched", "--secret", "KEY", "-e", f"CONTROL={control}", "--disk", "16m",
            "-m", "128m", image="curl", command=["sh", "-c", script]) as zone:
        lab.wait_for("alcove logs searched | grep -q done")
        assert keys_seen(internet) == [f"Bearer {VALUE}"] and zone.audit("secret-used")
        pool = b"".join(data for _, data in lent_memory.contents(lab, tmp_path))

        def places_with(text):
            found = lab.sh(f"""
                alcove inspect searched > /tmp/inspect; alcove audit --json > /tmp/audit
                grep -rlaF {text} /tmp/inspect /tmp/audit /var/log /etc/alcove /var/lib/alcove \\
                    --exclude-dir=blank-disks || true""").split()
            is_in_memory = text.encode() in pool
            return {Path(path).stem for path in found} | ({"memory"} if is_in_memory else set())

        assert places_with(control) == {"memory", "disk", "output", "inspect", "zone"}
        assert places_with(VALUE) == set()
