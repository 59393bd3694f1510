"""What ordinary programs need of the network beyond HTTP/1 and addresses. Every server is in the
lab's own dom0."""
import contextlib
import json
import ssl
import struct

import pytest

import mock_internet
import zones
from agent_checks import settings

HERE = "198.51.100.3"
ECHO, HTTP2, TLS_ECHO, BRIEF, DEAF = 7, 7101, 7102, 7103, 7104
RULES = ["d.test", "big.d.test", "listed.test", *(f"d.test:{port}" for port in (7, 7101, 7102))]
TXT, SRV = 16, 33


@contextlib.contextmanager
def replaced(lab, path, text):
    """By rename, as editors and DHCP clients do it."""
    def replace_with(contents):
        lab.sh(f"cat > {path}.new; chmod 644 {path}.new; mv {path}.new {path}", stdin=contents)

    kept = lab.check("cat", path).stdout
    replace_with(f"{text}\n".encode())
    try:
        yield
    finally:
        replace_with(kept)


@pytest.fixture(scope="module")
def site(lab, internet):
    lab.sh(f"ip -n internet address add {HERE}/24 dev eth0")
    try:
        with lab.popen("env", "-C", mock_internet.FOLDER, "timeout", "3600", "nsenter",
                       "--net=/run/netns/internet", "python3", "second_site.py") as server:
            assert server.stdout.readline() == b"ready\n", server.stderr.read()
            with replaced(lab, "/etc/resolv.conf", f"nameserver {HERE}"):
                yield internet
    finally:
        lab.sh(f"ip -n internet address delete {HERE}/24 dev eth0")


@pytest.fixture(scope="module")
def image(lab, build):
    return mock_internet.load_probe_image(lab, build)


@pytest.fixture(scope="module")
def zone(lab, site, image):
    with zones.started(lab, "spoken", *(f"--allow={rule}" for rule in RULES),
                       image=image) as started:
        yield started


def denials(zone):
    lines = zone.lab.check("alcove", "denials", "--json", zone.name).text.splitlines()
    return {(each["host"], each["port"], each["reason"]) for each in map(json.loads, lines)}


@contextlib.contextmanager
def undenied(zone):
    def count():
        return json.loads(zone.lab.check("alcove", "network", zone.name).stdout)["denied"]

    before = count()
    yield
    assert count() == before, denials(zone)


def nameless_tls(connection):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(connection)


def test_a_greeting_without_a_line_end_is_answered(zone):
    with undenied(zone), zone.dial("d.test", ECHO) as connection:
        connection.sendall(b"ruok")
        assert connection.recv(4) == b"ruok"


def test_a_request_that_begins_slowly_is_still_judged(zone):
    with zone.dial("d.test", ECHO) as connection:
        connection.sendall(b"GET / HT")
        assert connection.recv(8) == b"GET / HT"
        connection.sendall(b"TP/1.1\r\nHost: slow.test\r\n\r\n")
        assert connection.recv(100) == b""
    assert ("slow.test", ECHO, "wrong-name") in denials(zone)


def test_http2_in_the_clear_works_and_its_authority_is_judged(zone, site):
    def frame(kind, flags, stream, payload=b""):
        return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload

    def request(stream, host):
        return frame(1, 5, stream, b"\x82\x86\4\4/api\x41\6" + host)

    site.requests()
    with zone.dial("d.test", HTTP2) as connection, connection.makefile("rb") as answers:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)
                           + request(1, b"d.test"))
        while (header := answers.read(9))[3] != 1:
            answers.read(int.from_bytes(header[:3], "big"))
        connection.sendall(request(3, b"e.test"))
        answers.read()
    assert len(site.requests()) == 1
    assert ("e.test", HTTP2, "wrong-name") in denials(zone)


def test_tls_without_a_name_passes_where_any_protocol_would(zone):
    with undenied(zone), zone.dial("d.test", TLS_ECHO) as plain, nameless_tls(plain) as secure:
        secure.sendall(b"hi")
        assert secure.recv(2) == b"hi"


def query(name, kind):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    message = struct.pack(">6H", kind, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)
    return struct.pack(">H", len(message)) + message


def ask_over_tcp(zone, *queries):
    stream, replies = zone.exec("nc", "192.0.0.1", "53", options=["-i"],
                                stdin=b"".join(queries)).stdout, []
    while stream:
        end = 2 + int.from_bytes(stream[:2], "big")
        replies.append(stream[2:end])
        stream = stream[end:]
    return replies


def test_every_type_of_record_is_given(zone):
    with undenied(zone):
        answers = zone.sh(f"""nslookup -type=mx d.test; nslookup -type=txt d.test
                              nslookup -type=srv _ldap._tcp.d.test
                              nslookup -type=a d.test; nslookup {HERE}""")
    for record in ("exchanger = 5 mail.d.test", '"hello"', "1 2 389 dc.d.test", "name = d.test"):
        assert record in answers


def test_a_long_answer_comes_over_tcp_and_a_repeat_stays_inside(zone, site):
    site.heard("second-dns")
    replies = ask_over_tcp(zone, *[query("BIG.d.test", TXT)] * 40)
    assert len(replies) == 40 and all(b"h" * 250 in reply for reply in replies)
    assert site.heard("second-dns") == [f"big.d.test {TXT}"] * 2  # by UDP, and then by TCP


def test_nothing_can_be_spelt_in_a_service_or_a_type(zone, site):
    site.heard("second-dns")
    replies = ask_over_tcp(zone, query("_secret._tcp.d.test", SRV), query("d.test", 0x4869))
    assert [reply[3] & 15 for reply in replies] == [3, 0] and site.heard("second-dns") == []
    assert ("_secret._tcp.d.test", None, "no-rule") in denials(zone)


def test_apts_look_up_is_no_denial_and_leads_to_none(zone):
    with undenied(zone):
        [reply] = ask_over_tcp(zone, query("_http._tcp.d.test", SRV))
    assert reply[3] & 15 == 0 and b"mirror" not in reply


@pytest.mark.slow
def test_a_name_with_both_families_gives_only_its_ipv4_addresses(lab, site):
    with settings(lab, internal_ranges=["198.51.100.0/24", "fd00:5::/64"]):
        assert lab.sh("alcove run --rm --allow d.test busybox nslookup -type=a d.test"
                      " | sed -n 's/^Address: //p'") == HERE


def test_a_running_gateway_follows_dom0s_resolver_and_hosts_file(lab, zone):
    def await_address(name, address):
        lab.wait_for(f'[ "$(alcove exec {zone.name} /probe resolve {name})" = "{address}" ]',
                     timeout=30)

    await_address("d.test", HERE)
    with replaced(lab, "/etc/resolv.conf", f"nameserver {mock_internet.ADDRESS}"), \
            replaced(lab, "/etc/hosts", f"{HERE} listed.test"):
        await_address("d.test", "")
        await_address("listed.test", HERE)
    await_address("d.test", HERE)
    await_address("listed.test", mock_internet.ADDRESS)
