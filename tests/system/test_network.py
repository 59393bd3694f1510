"""Egress, published ports and the gateway's life. Every server is in the lab's own dom0."""
import hashlib
import json

import pytest

import mock_internet
import zones
from agent_checks import read_until, running, settings
from mock_internet import ADDRESS

RULES = ["a.test", "*.c.test:7", "a.test:7/udp", "a.test:9", "a.test:7000", "listed.test",
         "dom0.test", "loopback.test", "gone.test"]
ALLOW = [word for rule in RULES for word in ("--allow", rule)]
# It keeps a connection open, and leaves a mark once that has ended.
HOLD = ("rm -f /tmp/*; mkfifo /tmp/in; (exec 3<>/tmp/in; echo up >&3; nc {} 7 <&3 >/tmp/out; "
        "touch /tmp/ended) >/dev/null 2>&1 & until grep -qs up /tmp/out; do usleep 20000; done")
AWAIT_END = "until [ -e /tmp/ended ]; do usleep 20000; done"


@pytest.fixture(scope="module")
def zone(lab, internet, build):
    lab.put(build / "network-probe", "/tmp/probe")
    with zones.started(lab, "networked", *ALLOW) as started:
        lab.check("alcove", "cp", "/tmp/probe", "networked:/probe")
        yield started


def denials(zone):
    lines = zone.lab.check("alcove", "denials", "--json", zone.name).text.splitlines()
    return {(each["protocol"], each["host"], each["port"], each["reason"])
            for each in map(json.loads, lines)}


def describe(zone):
    return json.loads(zone.lab.check("alcove", "network", zone.name).stdout)


def gateways(zone):
    members = f"/sys/fs/cgroup/alcove/{zone.inspect()['id']}/cgroup.procs"
    return zone.lab.sh(f"for pid in $(sort -n {members}); do "
                       "[ $(cat /proc/$pid/comm) != alcove-gateway ] || echo $pid; done").split()


def fetch(zone, host):
    return zone.exec("wget", "-qO-", f"http://{host}/")


def test_allowed_names_work_through_dns_and_dom0s_hosts_file(zone):
    for host in ("a.test", "A.test.", "listed.test"):
        assert fetch(zone, host).text == "hello"
    assert zone.sh("echo hi | nc x.c.test 7") == "hi"


def test_other_names_fail_at_once_reach_no_resolver_and_are_recorded(zone, internet):
    internet.heard("dns")
    for name in ("b.test", "c.test", "secret.a.test"):
        assert b"bad address" in fetch(zone, name).stderr
        assert ("dns", name, None, "no-rule") in denials(zone)
    zone.exec("nslookup", "-type=txt", "secret.a.test")
    assert internet.heard("dns") == []
    assert "alcove allow networked b.test" in zone.lab.check("alcove", "denials").text


def test_search_domains_do_not_complete_an_allowed_name(zone, internet):
    internet.heard("dns")
    assert b"bad address" in fetch(zone, "gone.test").stderr
    assert set(internet.heard("dns")) == {"gone.test"}


@pytest.mark.parametrize("name", ["dom0.test", "loopback.test"])
def test_an_allowed_name_cannot_lead_into_a_closed_range(zone, name):
    assert b"bad address" in fetch(zone, name).stderr
    assert ("dns", name, None, "closed-address") in denials(zone)


@pytest.mark.parametrize("port, is_denied", [(7001, True), (9, False)])
def test_a_denied_or_refused_connection_fails_at_connect(zone, port, is_denied):
    assert b"Connection refused" in zone.exec("nc", "a.test", str(port)).stderr
    assert any(denial[2] == port for denial in denials(zone)) == is_denied


def test_the_host_header_must_be_a_name_allowed_for_that_address(zone, internet):
    internet.heard("web")
    for host in ("b.test", ADDRESS, "x.c.test"):
        assert zone.exec("wget", "-qO-", "--header", f"Host: {host}", "http://a.test/").code != 0
    assert internet.heard("web") == []
    assert ("tcp", "b.test", 80, "wrong-name") in denials(zone)


def test_ten_megabytes_pass_each_way_over_a_half_closed_connection(zone):
    ours, theirs, received = zone.sh("""
        head -c 10000000 /dev/urandom > /tmp/sent; nc a.test 7000 < /tmp/sent > /tmp/got
        md5sum < /tmp/sent; head -n 1 /tmp/got; tail -c +34 /tmp/got | md5sum""").split("\n")
    assert ours[:32] == theirs
    assert received[:32] == hashlib.md5(bytes(range(250)) * 40_000).hexdigest()


def test_once_its_greeting_is_judged_a_stream_needs_no_broker_and_is_still_counted(lab, zone):
    with running(lab, "alcove", "exec", "-i", zone.name, "nc", "x.c.test", "7") as client:
        def echo(line):
            client.stdin.write(line)
            assert read_until(client, b"\n") == line

        echo(b"\0greeting\n")
        broker, = gateways(zone)
        vmm = zone.inspect()["vmm_pid"]
        lab.wait_for(f"ss -Htnp dport 7 | grep pid={broker}, | grep -q pid={vmm},")
        before = describe(zone)["bytes_out"]
        lab.sh(f"kill -STOP {broker}")
        try:
            echo(b"x" * 999 + b"\n")
        finally:
            lab.sh(f"kill -CONT {broker}")
        lab.wait_for(f"[ $(alcove network {zone.name} | jq .bytes_out) -ge {before + 1000} ]")


@pytest.mark.slow
def test_a_crowd_of_clients_at_once_is_all_answered(lab):
    crowd = """if True:
        import socket
        clients = [socket.create_connection(("127.0.0.1", 8080)) for _ in range(900)]
        for client in clients:
            client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        print(sum(client.makefile().read().endswith("inside\\n") for client in clients))"""
    serve = ["sh", "-c", "echo inside > /tmp/index.html; httpd -h /tmp; exec sleep 1000000"]
    with zones.started(lab, "web", "-p", "8080:80", command=serve):
        lab.wait_for("[ $(curl -s http://127.0.0.1:8080/) = inside ]")
        assert lab.check("python3", "-c", crowd, timeout=600).text.strip() == "900"


def test_udp_needs_a_rule_of_its_own(lab, zone):
    assert fetch(zone, "a.test").code == 0
    assert zone.sh(f"/probe udp {ADDRESS} 7 hi") == "hi"
    assert b"Connection refused" in zone.exec("/probe", "udp", ADDRESS, "53", "hi").stderr
    before = describe(zone)["malformed"]
    zone.exec("timeout", "1", "/probe", "udp", "192.0.0.1", "53", "not a query")
    lab.wait_for(f"[ $(alcove network {zone.name} | jq .malformed) = {before + 1} ]")


def test_with_no_rule_nothing_gets_out_and_a_failed_run_says_so(lab, internet):
    internet.heard("dns")
    result = lab.run("alcove", "run", "--rm", "busybox", "sh", "-c",
                     f"nc {ADDRESS} 7; wget -q http://a.test/")
    assert result.code == 1 and internet.heard("dns") == []
    assert f"denied: tcp to {ADDRESS}:7 (run with --allow {ADDRESS}:7)" in result.stderr.decode()
    assert "denied: look-up of a.test (run with --allow a.test)" in result.stderr.decode()


def test_a_last_write_is_delivered_after_the_zone_has_ended(lab, internet):
    internet.heard("digest")
    lab.check("alcove", "run", "--rm", "--allow", f"{ADDRESS}/32", "busybox",
              "nc", ADDRESS, "7000", "-e", "echo", "bye")
    lab.wait_for(f"test -s {mock_internet.FOLDER}/digest.log")
    assert internet.heard("digest") == [hashlib.md5(b"bye\n").hexdigest()]


def test_network_none_has_only_loopback(lab):
    with zones.started(lab, "offline", "--network", "none") as zone:
        assert b"unreachable" in zone.exec("nc", ADDRESS, "7").stderr
        assert b"--network none" in lab.run("alcove", "allow", "offline", "a.test").stderr
        assert gateways(zone) == []


def test_rules_change_live_end_connections_and_outlast_a_restart(lab, internet):
    with zones.started(lab, "changing") as zone:
        assert gateways(zone) == []
        lab.check("alcove", "allow", "changing", "A.test:7")
        zone.sh(HOLD.format("a.test"))
        lab.check("alcove", "allow", "changing", "b.test")
        lab.check("alcove", "revoke", "changing", "a.test:7")
        zone.sh(AWAIT_END)
        assert b"has no rule a.test:7" in lab.run("alcove", "revoke", "changing", "a.test:7").stderr

        # The connection is made under a lasting rule, so that a slow lab cannot miss the short one.
        lab.check("alcove", "allow", "changing", "a.test:7")
        zone.sh(HOLD.format("a.test"))
        lab.sh("alcove allow changing '*.test:7' --for 3s; alcove revoke changing a.test:7")
        zone.sh(AWAIT_END)
        lab.check("alcove", "restart", "changing")
        assert describe(zone)["rules"] == [{"rule": "b.test", "expires": None}]
        assert fetch(zone, "b.test").text == "hello"


def test_a_port_follows_its_rule_from_one_connection_to_the_next(lab, internet):
    rule = f"{ADDRESS}:7"
    with zones.started(lab, "revoked", "--allow", rule) as zone:
        assert zone.sh(f"for n in 1 2; do echo $n | nc {ADDRESS} 7; done") == "1\n2"
        lab.check("alcove", "revoke", "revoked", rule)
        assert b"Connection refused" in zone.exec("nc", "-w", "5", ADDRESS, "7").stderr
        lab.check("alcove", "allow", "revoked", rule)
        assert zone.sh(f"echo again | nc {ADDRESS} 7") == "again"


def test_published_ports_reach_the_zone_on_loopback_only(lab, build):
    serve = ["sh", "-c", "echo inside > /tmp/index.html; httpd -h /tmp; exec sleep 1000000"]
    with zones.started(lab, "web", "-p", "8080:80", "-p", "127.0.0.2:7007:7/udp", command=serve):
        lab.wait_for("[ $(curl -s http://127.0.0.1:8080/) = inside ]")
        assert lab.sh("ss -Hltn sport 8080").split()[3] == "127.0.0.1:8080"
        taken = lab.run("alcove", "run", "--rm", "-p", "8080:80", "busybox", "echo", "ran")
        assert (taken.code, taken.stdout) == (125, b"") and b"already in use" in taken.stderr

        lab.put(build / "network-probe", "/tmp/probe")
        lab.check("alcove", "cp", "/tmp/probe", "web:/probe")
        with lab.popen("alcove", "exec", "web", "/probe", "udp-echo", "7") as server:
            assert server.stdout.readline() == b"ready\n"
            assert lab.sh("/tmp/probe udp 127.0.0.2 7007 hi") == "hi"
    assert lab.sh("ss -Hltn sport 8080") == ""


def test_the_zone_sees_a_clients_address_and_gains_no_way_to_it(lab, internet, build):
    ask = ("import socket, sys; host, kind = sys.argv[1:]; "
           "s = socket.socket(*socket.getaddrinfo(host, 7007, type=int(kind))[0][:2]); "
           "s.settimeout(60); s.connect((host, 7007)); int(kind) == 2 and s.send(b'?'); "
           "print(s.recv(64).decode())")
    ports = [f"--publish={host}:7007:7/{protocol}"
             for host in ("0.0.0.0", "[::]") for protocol in ("tcp", "udp")]
    with zones.started(lab, "visited", *ports, image=mock_internet.load_probe_image(lab, build),
                       command=["sh", "-c", "/probe whoami 7 & /probe udp-whoami 7"]) as zone:
        def seen_as(host, *prefix):
            [address] = {lab.check(*prefix, "python3", "-c", ask, host, kind).text for kind in "12"}
            return address

        lab.wait_for("[ $(alcove logs visited | grep -c ready) = 2 ]")
        outside = ["nsenter", "--net=/run/netns/internet"]
        assert seen_as("198.51.100.1", *outside) == ADDRESS
        assert seen_as("127.0.0.1") == seen_as("::1") == "192.0.0.1"
        assert 240 <= int(seen_as("fd00:5::1", *outside).split(".")[0]) < 248
        assert b"Connection refused" in zone.exec("nc", ADDRESS, "7").stderr
        assert b"Connection refused" in zone.exec("/probe", "udp", ADDRESS, "7", "hi").stderr


def test_limits_on_connections_and_bytes_out(lab, internet):
    policy = zones.policy_option(lab, allow=["a.test:7", "a.test:7000"],
                                 limits={"connections": 1, "bytes_out": "100k"})
    with zones.started(lab, "limited", *policy) as zone:
        zone.sh(HOLD.format("a.test"))
        assert b"Connection refused" in zone.exec("nc", "a.test", "7").stderr
        assert ("tcp", "a.test", 7, "limit") in denials(zone)
        lab.check("alcove", "revoke", "limited", "a.test:7")
        send = "head -c 70000 /dev/zero | nc a.test 7000"
        assert zone.sh(send) == hashlib.md5(bytes(70000)).hexdigest()
        assert zone.exec("sh", "-c", send).stdout == b""
        assert 70000 < describe(zone)["bytes_out"] <= 102400


def test_the_bandwidth_limit_is_never_beaten(lab, internet):
    policy = zones.policy_option(lab, allow=["a.test:7000"], limits={"bandwidth": "50k"})
    script = "cat /proc/uptime; head -c 160000 /dev/zero | nc a.test 7000; cat /proc/uptime"
    words = lab.check("alcove", "run", "--rm", *policy, "busybox", "sh", "-c", script).text.split()
    assert words[2] == hashlib.md5(bytes(160000)).hexdigest()
    assert float(words[3]) - float(words[0]) > 2.5


@pytest.mark.parametrize("options, policy, message", [
    (["--allow", "a.test:http"], "", "rule 'a.test:http', column 8"),
    (["--allow", "GET http://a.test/*"], "", "for https:// only"),
    (["--allow", "a.test", "--network", "none"], "", "cannot have rules"),
    (["-p", "80:"], "", "is not [[IP:][HOSTPORT]:]PORT[/udp]"),
    (["--policy", "/tmp/bad"], '{"allow": ["a.test",\n]}', "line 2"),
    (["--policy", "/tmp/bad"], '{"allow": ["a.test", "*"]}', "allow: item 2: rule '*', column 1"),
    (["--policy", "/tmp/bad"], '{"alow": []}', "did you mean 'allow'")])
def test_bad_rules_and_policies_are_refused_with_their_position(lab, options, policy, message):
    lab.write("/tmp/bad", policy.encode())
    result = lab.run("alcove", "run", "--rm", *options, "busybox", "true")
    assert result.code == 125 and message in result.stderr.decode()


def test_the_gateway_is_jailed_and_a_dead_one_is_replaced(lab, zone):
    assert fetch(zone, "a.test").code == 0
    broker, = gateways(zone)
    facts = lab.sh(f"cd /proc/{broker}; grep -E '^(Uid|CapEff|Seccomp):' status | cut -f2; "
                   "readlink ns/net; grep -c alcove-zone maps || true; "
                   "cd root; find . -type f | sort").split()
    assert facts[1:] == ["0" * 16, "2", lab.sh("readlink /proc/1/ns/net"), "0",
                         "./etc/hosts", "./etc/resolv.conf"]
    vmm_uid = lab.sh(f"grep ^Uid: /proc/{zone.inspect()['vmm_pid']}/status | cut -f2")
    assert len({"0", facts[0], vmm_uid}) == 3
    lab.sh(f"kill -9 {broker}; while [ -s /proc/{broker}/cmdline ]; do sleep 0.02; done")
    lab.wait_for(f"alcove exec {zone.name} wget -qO- http://a.test/", timeout=60)
    assert broker not in gateways(zone)


def test_a_new_agent_adopts_gateways_and_upstream_may_be_ipv6(lab, zone, internet):
    zone.sh(HOLD.format("x.c.test"))
    with settings(lab, internal_ranges=["fd00:5::/64"]):
        assert zone.exec("test", "-e", "/tmp/ended").code == 1
        lab.check("alcove", "revoke", zone.name, "*.c.test:7")
        zone.sh(AWAIT_END)
        lab.check("alcove", "allow", zone.name, "*.c.test:7")
        get = ["alcove", "run", "--rm", "--allow", "*.test", "busybox", "wget", "-qO-"]
        assert lab.check(*get, "http://six.test/").text == "hello"
        assert b"closed range" in lab.run(*get, "http://a.test/").stderr


@pytest.mark.slow
def test_upstream_may_be_the_operators_proxy(lab, internet):
    internet.heard("dns")
    with settings(lab, proxy=f"http://ann:pw@{ADDRESS}:3128"):
        result = lab.check("alcove", "run", "--rm", "--allow", "far.test:7", "busybox",
                           "sh", "-c", "echo hi | nc far.test 7")
    assert result.text == "welcome\nhi" and internet.heard("dns") == []
    assert internet.heard("proxy") == [
        "CONNECT far.test:7 HTTP/1.1 Host: far.test:7 Proxy-Authorization: Basic YW5uOnB3"]


def test_a_musl_client_resolves_allowed_names_only(zone):
    assert zone.sh("/probe resolve a.test") == ADDRESS
    assert zone.exec("/probe", "resolve", "b.test").code == 1
