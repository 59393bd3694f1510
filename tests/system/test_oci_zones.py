"""Where alcove-oci is more than runc, or less: pods, networks, identity, and what it refuses."""
import json

import pytest

import mock_internet
from agent_checks import ask, leaving_nothing
from engines import bundles
from engines.bundles import bind

CRI = "io.kubernetes.cri."
SANDBOX = {f"{CRI}container-type": "sandbox", f"{CRI}sandbox-namespace": "team",
           f"{CRI}sandbox-name": "web-0"}


def namespaces(*left_out, **paths):
    return {"namespaces": [{**each, "path": paths.get(each["type"], "")}
                           for each in bundles.BASE["linux"]["namespaces"]
                           if each["type"] not in left_out]}


def joining(sandbox, *kinds):
    pid = sandbox.state()["pid"]
    return namespaces(network=f"/proc/{pid}/ns/net",
                      **{kind: f"/proc/{pid}/ns/{kind}" for kind in kinds})


def zone_of(container):
    return ask(container.lab, "inspect", container.state()["zone"])


@pytest.mark.parametrize("changes, cause", [
    ({"linux": namespaces("network")}, "host's network"),
    ({"linux": namespaces(pid="/proc/1/ns/pid")}, "pid namespace"),
    ({"linux": {"uidMappings": [{"hostID": 1, "containerID": 0, "size": 1}]}}, "user namespace"),
    ({"linux": {"devices": [{"type": "b", "major": 254, "minor": 0, "path": "/dev/vda"}]}},
     "/dev/vda is the host's"),
    ({"mounts": [bind("/tmp", "/mnt", "rshared")]}, "rshared"),
    ({"mounts": [bind("/run/alcove/agent.sock", "/mnt")]}, "socket"),
    ({"hooks": {"createContainer": [{"path": "/bin/true"}]}}, "createContainer"),
    ({"annotations": {"io.alcove.alow": "a.test"}}, "no such annotation"),
    ({"annotations": {"io.alcove.allow": "a.test", "io.container.manager": "libpod"}},
     "an image could have set it"),
    ({"annotations": {"io.alcove.memory": "1Ti"}}, "1 TiB"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_cannot_be_honoured_is_refused(alcove_oci, changes, cause):
    result = alcove_oci.container(**changes).try_create()
    assert result.code == 1 and cause in result.stderr.decode()
    assert alcove_oci.listed() == ask(alcove_oci.lab, "ps", "-a", "--json") == []


def test_a_pod_is_one_zone_whose_containers_come_and_go(alcove_oci):
    lab = alcove_oci.lab
    sizes = {f"{CRI}sandbox-memory": str(400 << 20), f"{CRI}sandbox-cpu-quota": "100000"}
    with leaving_nothing(lab), alcove_oci.tidy():
        sandbox = alcove_oci.container(annotations=SANDBOX | sizes, hostname="pod").start()
        shared = f"{sandbox.folder}/shared"
        lab.sh(f"mkdir {shared}; cd {shared}; mkdir v1; echo one > v1/key; ln -s v1 ..data")
        members = {"linux": joining(sandbox, "ipc", "uts"), "mounts": [bind(shared, "/shared")]}
        server = alcove_oci.container("httpd -p 127.0.0.1:80 -h /shared; " + bundles.IDLE,
                                      **members).start()
        client = alcove_oci.container(**members).start()

        zone = zone_of(client)
        assert [each["id"] for each in ask(lab, "ps", "--json")] == [zone["id"]]
        assert (zone["memory_bytes"], zone["cpus"]) == (512 << 20, 1)
        assert zone["spiffe_id"].endswith("/ns/team/pod/web-0")
        assert client.sh("hostname; test -s /run/alcove/identity/token; ! pidof httpd;"
                         "echo hi > /shared/index.html; wget -qO- 127.0.0.1") == "pod\nhi"
        assert sandbox.sh("ls /shared/..data 2>/dev/null || echo apart") == "apart"

        # As the kubelet updates a ConfigMap.
        assert client.sh("cat /shared/..data/key") == "one"
        lab.sh(f"cd {shared}; mkdir v2; echo two > v2/key; ln -s v2 new; mv -T new ..data")
        assert client.sh("cat /shared/..data/key") == "two"

        lab.check("kill", "-KILL", server.read("pid"))
        lab.wait_for(f"{' '.join(alcove_oci.command)} exec {client.id} wget -qO- 127.0.0.1 2>&1 |"
                     "grep 'Connection refused'")
        server.must("delete")
        sandbox.must("kill", "KILL")
        client.await_stop()


def test_a_read_only_bind_holds_against_the_zones_own_root(alcove_oci):
    every = ["CAP_SYS_ADMIN", "CAP_DAC_OVERRIDE"]
    said = alcove_oci.output_of(
        "mount -o remount,bind,rw /data; mount -o remount,bind,rw /; touch /data/x /x 2>&1 || true",
        root={"readonly": True}, mounts=[bind("$BUNDLE", "/data", "ro")],
        process={"capabilities": dict.fromkeys(("bounding", "effective", "permitted"), every)})
    assert said.count("Read-only file system") == 2


def test_the_zone_takes_over_the_engines_interface(alcove_oci):
    lab = alcove_oci.lab
    lab.sh("""
        ip netns add pod
        ip link add pod0 mtu 1280 type veth peer eth0 mtu 1280 address 02:00:00:00:00:07 netns pod
        ip address add 10.66.0.1/32 dev pod0; ip address add fd66::1/64 dev pod0 nodad
        ip link set pod0 up; ip route add 10.66.0.7 dev pod0
        ip -n pod -batch - <<< 'link set eth0 up
            address add 10.66.0.7/32 dev eth0
            address add fd66::7/64 dev eth0 nodad
            route add 10.66.0.1 dev eth0
            route add default via 10.66.0.1'""")
    try:
        for _ in "first", "one that reuses the namespace":
            container = alcove_oci.container(
                "seq 20000 > /dev/index.html; httpd -p 80 -h /dev; " + bundles.IDLE,
                linux=namespaces(network="/run/netns/pod")).start()
            assert container.sh("cd /sys/class/net/eth0; cat address mtu; ip route").split() == (
                "02:00:00:00:00:07 1280 default via 10.66.0.1 dev eth0 "
                "10.66.0.1 dev eth0 scope link").split()
            assert lab.sh("curl -sS 10.66.0.7 '[fd66::7]' | wc -c") == str(2 * 108894)
            container.must("delete", options=["-f"])
        assert "alcove0" not in lab.sh("ip -n pod link")
    finally:
        lab.sh("ip link delete pod0; ip netns delete pod")


def test_annotations_choose_the_gateway_and_secrets_of_the_namespace(alcove_oci):
    lab = alcove_oci.lab
    wishes = SANDBOX | {"io.alcove.allow": "a.test:80, c.test", "io.alcove.secrets": "KEY"}
    store = ["alcove", "secret", "set", "KEY", "--host", "a.test", "--namespace"]
    with mock_internet.running(lab):
        lab.check(*store, "other", stdin=b"the-real-value")
        refused = alcove_oci.container(annotations=wishes).try_create()
        assert b"not granted to the namespace team" in refused.stderr
        lab.check(*store, "team", stdin=b"the-real-value")
        sandbox = alcove_oci.container(annotations=wishes).start()
        member = alcove_oci.container(linux=joining(sandbox)).start()
        page, placeholder = member.sh(
            "wget -qO- a.test; ! wget -qO- b.test; test -s $SSL_CERT_FILE; echo $KEY").split()
        assert page == "hello" and "real" not in placeholder
        member.sh("grep -q $(sed -n 2p /run/alcove/zone-ca.pem) /etc/ssl/certs/ca-certificates.crt")
        assert "b.test" in lab.sh(f"alcove denials {sandbox.id}")
    lab.check("alcove", "secret", "rm", "-f", "KEY")


def test_the_engines_cgroup_counts_and_limits_the_vcpus(alcove_oci):
    container = alcove_oci.container("echo ready; while :; do :; done", linux={
        "cgroupsPath": "/busy", "resources": {"cpu": {"quota": 50000, "period": 100000}}}).start()
    lab = alcove_oci.lab
    assert lab.sh(f"cat /proc/{zone_of(container)['vmm_pid']}/cgroup") == "0::/busy/zone"
    lab.wait_for("grep -E '^usage_usec [0-9]*[2-9][0-9]{6}$' /sys/fs/cgroup/busy/cpu.stat && "
                 "grep -E '^nr_throttled [0-9]{2}' /sys/fs/cgroup/busy/cpu.stat")


def test_containers_outlive_the_agent(alcove_oci):
    lab = alcove_oci.lab
    kept, stopped = (alcove_oci.container(process={"env": ["PATH=/bin", "TOKEN=private"]}).start()
                     for _ in range(2))
    lab.check("alcove-lab-agent", "kill")
    try:
        stopped.must("kill", "TERM")
        stopped.await_stop()
        stopped.must("delete")
    finally:
        lab.check("alcove-lab-agent", "start")
    assert kept.sh("echo $TOKEN") == "private"
    assert [zone["name"] for zone in ask(lab, "ps", "-a", "--json")] == [kept.id]
    assert b"container engine" in lab.run("alcove", "restart", kept.id).stderr

    records = lab.sh(f"alcove audit --json --zone {kept.id}")
    methods = [json.loads(line).get("method") for line in records.splitlines()]
    assert {"container.create", "container.exec"} <= set(methods) and "private" not in records
