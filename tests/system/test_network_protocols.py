"""What ordinary programs need of the network beyond HTTP/1 and addresses. Every server is in the
lab's own dom0."""
import contextlib
import json
import re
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


@pytest.fixture
def public(lab, site):
    """An address of the mock's that is in no closed range."""
    address = "11.2.3.4"
    lab.sh(f"ip -n internet address add {address} dev eth0; ip route add {address} dev uplink")
    yield address
    lab.sh(f"ip route delete {address}; ip -n internet address delete {address}/32 dev eth0")


@pytest.fixture(scope="module")
def image(lab, build):
    return mock_internet.load_probe_image(lab, build)


@pytest.fixture(scope="module")
def zone(lab, site, image):
    with zones.started(lab, "spoken", *(f"--allow={rule}" for rule in RULES),
                       "--add-host", "dom0:host-gateway",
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


def test_ping_reaches_an_allowed_host_and_carries_none_of_the_zones_bytes(lab, zone):
    listen = ("import socket; s = socket.socket(socket.AF_INET, socket.SOCK_RAW, 1); "
              "print('ready', flush=True); "
              "print(next(p for p in iter(lambda: s.recv(999), 0) if p[20] == 8)[28:].hex())")
    with lab.popen("timeout", "60", "nsenter", "--net=/run/netns/internet", "python3", "-c",
                   listen) as host, undenied(zone):
        assert host.stdout.readline() == b"ready\n"
        assert f"109 bytes from {HERE}" in zone.sh("ping -c 1 -W 30 -s 101 -p 41 d.test")
        assert host.stdout.readline().strip() == bytes(56).hex().encode()
        assert zone.sh("/probe ping 192.0.0.1") == "answered"


@pytest.mark.slow
def test_ping_reaches_a_host_that_has_only_ipv6(lab, site, image):
    with settings(lab, internal_ranges=["fd00:5::/64"]):
        assert lab.sh(f"alcove run --rm --allow d.test {image} /probe ping d.test") == "answered"


@pytest.mark.slow
def test_neither_ping_nor_udp_to_a_name_goes_round_the_proxy(lab, public, image):
    with settings(lab, proxy=f"http://{mock_internet.ADDRESS}:3128"), \
            zones.started(lab, "proxied", "--allow=public:443", "--allow=d.test:7/udp",
                          image=image) as zone:
        for probe in ["ping", "d.test"], ["ping", public], ["udp", "d.test", "7", "hi"]:
            assert zone.exec("/probe", *probe).code == 1
        assert denials(zone) == {("d.test", None, "proxy"), (public, None, "proxy"),
                                 ("d.test", 7, "proxy")}


def test_ping_does_not_answer_for_a_host_that_is_down(lab, zone):
    lab.check("alcove", "allow", zone.name, "198.51.100.99")
    with undenied(zone):
        assert "0 packets received" in zone.exec("ping", "-c1", "-W1", "198.51.100.99").text


@pytest.fixture(scope="module")
def service_of_dom0(lab):
    serve = ("import socket; t = socket.create_server(('127.0.0.1', 7105)); "
             "u = socket.socket(type=2); u.bind(t.getsockname()); print('ready', flush=True); "
             "t.accept()[0].send(b'tcp'); u.sendto(b'udp', u.recvfrom(9)[1])")
    with lab.popen("timeout", "600", "python3", "-c", serve) as server:
        assert server.stdout.readline() == b"ready\n"
        yield
        server.kill()


@pytest.mark.parametrize("denied, script, output", [
    ("look-up of e.test", "wget -qO- http://e.test/", "hello"),
    ("look-up of -f.test", "/probe resolve -f.test", HERE),
    ("tcp to e.test:7103", f"/probe leave e.test {BRIEF} 1", ""),
    ("udp to d.test:7", "/probe udp d.test 7 hi", "hi"),
    ("ping to 198.51.100.1", "/probe ping 198.51.100.1", "answered"),
    ("tcp to 192.0.0.1:7105", "nc dom0 7105", "tcp"),
    ("udp to 192.0.0.1:7105", "/probe udp dom0 7105 hi", "udp"),
    ("tcp to d.test:80 with no SNI or Host", "wget -qO- http://$(/probe resolve d.test)/", "hello"),
])
def test_the_printed_command_lets_it_through(lab, zone, service_of_dom0, denied, script, output):
    refused = zone.exec("sh", "-ec", script)
    assert (refused.code, refused.text) != (0, output)
    lab.sh(zone.remedy(denied))
    with undenied(zone):
        assert zone.sh(script) == output


def test_tls_without_a_name_to_the_webs_port_needs_the_printed_rule(lab, zone):
    with zone.dial("d.test", 443) as plain, pytest.raises(OSError):
        nameless_tls(plain)
    lab.sh(zone.remedy("tcp to d.test:443 with no SNI or Host"))
    with undenied(zone), zone.dial("d.test", 443) as plain, nameless_tls(plain) as secure:
        secure.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert b" 200 " in secure.recv(100)


def test_no_rule_is_offered_that_would_not_work_or_would_open_more(zone):
    zone.exec("sh", "-c", "nslookup -type=a public; nc 198.18.9.9 7")
    assert zone.remedy("look-up of public") == zone.remedy("tcp to 198.18.9.9:7")
    assert zone.remedy("look-up of public") == "no rule can name that"


def run_for_remedy(lab, *arguments):
    result = lab.run("alcove", "run", "--rm", *arguments)
    assert result.code != 0
    return re.search(r"denied: .*\((.*)\)", result.stderr.decode())[1]


def test_the_option_that_a_failed_run_prints_works(lab, site):
    # "public" allows the look-up, but not an answer that is in an internal range.
    command = ["--allow=public", "busybox", "wget", "-qO-", "http://d.test/"]
    options = run_for_remedy(lab, *command).removeprefix("run with ").split()
    assert lab.check("alcove", "run", "--rm", *options, *command).text == "hello"


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["private.test", "public"])
def test_the_steps_that_a_closed_address_prints_work(lab, site, image, rule):
    with zones.started(lab, "inward", "--allow", rule, image=image) as zone:
        assert zone.exec("/probe", "resolve", "private.test").code == 1
        address, command = re.search(
            r"add (\S+) to the setting internal_ranges, and restart the agent and the zone"
            r"(?:; then (.*))?", zone.remedy("look-up of private.test")).groups("")
        assert bool(command) == (rule == "public")
        with settings(lab, internal_ranges=[address]):
            zone.await_idle()
            lab.sh(f"alcove restart inward; {command}")
            assert zone.sh("/probe resolve private.test") == address


@pytest.mark.slow
@pytest.mark.parametrize("limit, low, high", [("connections", 1, 9), ("bytes_out", "10", "1k")])
def test_a_limit_that_is_met_is_named(lab, site, image, limit, low, high):
    def arguments(**limits):
        return [*zones.policy_option(lab, allow=[f"d.test:{DEAF}"], limits=limits), image,
                "/probe", "hold", "d.test", str(DEAF), "3"]

    key = re.search(r"higher limits\.(\w+)", run_for_remedy(lab, *arguments(**{limit: low})))[1]
    lab.check("alcove", "run", "--rm", *arguments(**{limit: low} | {key: high}))


@pytest.fixture(scope="module")
def limited(lab, site, image):
    policy = zones.policy_option(lab, allow=[HERE, f"{HERE}/udp"], limits={"connections": 2})
    with zones.started(lab, "few-seats", *policy, image=image) as started:
        yield started


def test_closed_connections_and_short_exchanges_do_not_use_up_the_limit(limited):
    with undenied(limited):
        limited.sh(f"/probe leave {HERE} {BRIEF} 20; /probe udp-many {HERE} 7 20")


@pytest.mark.slow
def test_what_is_left_behind_stays_bounded(lab, limited):
    count = ("for pid in $(cat /sys/fs/cgroup/alcove/%s/cgroup.procs); do "
             "[ ! -e /proc/$pid/root/etc/hosts ] || ls /proc/$pid/fd | wc -l; done")
    with undenied(limited):
        limited.sh(f"/probe udp-many {HERE} 7 1500; /probe leave {HERE} {BRIEF} 1500")
    assert int(lab.sh(count % limited.inspect()["id"])) < 1100 + 2 * 1030


@pytest.mark.slow
def test_connections_that_a_server_never_closes_give_way_in_the_end(lab, limited):
    hang_up = f"/probe hang-up {HERE} {DEAF} 2"
    limited.sh(hang_up)
    lab.wait_for(f"alcove exec {limited.name} {hang_up}", timeout=30)
