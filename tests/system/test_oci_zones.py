"""Where alcove-oci is more than runc, or less: pods, networks, identity, and what it refuses."""
import contextlib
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


@contextlib.contextmanager
def pod_cgroup(lab, memory):
    """As the kubelet makes it: "max" unless every container has a limit."""
    lab.sh("cd /sys/fs/cgroup; echo +cpu +memory > cgroup.subtree_control; mkdir pod; "
           f"echo {memory} > pod/memory.max")
    try:
        yield {"cgroupsPath": "/pod/sandbox"}
    finally:
        lab.sh("rmdir /sys/fs/cgroup/pod")


def plug(container, number):
    """Gives its namespace ethNUMBER, whose peer is dom0's plugNUMBER."""
    pid = container.read("pid")
    container.lab.sh(f"""
        ip link add plug{number} type veth peer eth{number} netns {pid}
        ip address add 10.66.{number}.1/24 dev plug{number}; ip link set plug{number} up
        nsenter -n -t {pid} ip -batch - <<< 'address add 10.66.{number}.7/24 dev eth{number}
            link set eth{number} up'""")


def zone_of(container):
    return ask(container.lab, "inspect", container.state()["zone"])


@pytest.mark.parametrize("changes, cause", [
    ({"linux": namespaces("network")}, "host's network"),
    ({"linux": namespaces(network="/proc/1/ns/net")}, "share the host's network"),
    ({"linux": namespaces(pid="/proc/1/ns/pid")}, "pid namespace"),
    ({"linux": {"namespaces": [*namespaces()["namespaces"],
                               {"type": "time", "path": "/proc/1/ns/time"}]}}, "time namespace"),
    ({"linux": {"timeOffsets": {"boottime": {"secs": 1}}}}, "timeOffsets"),
    ({"linux": {"uidMappings": [{"hostID": 1, "containerID": 0, "size": 1}]}}, "user namespace"),
    ({"linux": {"devices": [{"type": "b", "major": 254, "minor": 0, "path": "/dev/vda"}]}},
     "/dev/vda is the host's"),
    ({"mounts": [bind("/tmp", "/mnt", "rshared")]}, "rshared"),
    ({"mounts": [bind("/run/alcove/agent.sock", "/mnt")]}, "socket"),
    ({"hooks": {"createContainer": [{"path": "/bin/true"}]}}, "createContainer"),
    ({"annotations": {"io.alcove.alow": "a.test"}}, "no such annotation"),
    ({"annotations": {"io.alcove.allow": "a.test", "io.container.manager": "libpod"}},
     "an image could have set it"),
    ({"annotations": {"io.container.manager": "cri-o"}}, "CRI-O is not supported"),
    ({"annotations": {"io.alcove.memory": "1Ti"}}, "1 TiB"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_cannot_be_honoured_is_refused(alcove_oci, changes, cause):
    result = alcove_oci.container(**changes).try_create()
    assert result.code == 1 and cause in result.stderr.decode()
    assert alcove_oci.listed() == ask(alcove_oci.lab, "ps", "-a", "--json") == []


def test_the_agent_keeps_dom0s_network_from_an_engine_that_runs_in_another(alcove_oci):
    container = alcove_oci.container("true", linux=namespaces(network="/proc/1/ns/net"))
    result = alcove_oci.lab.run("unshare", "-n", *alcove_oci.command, "run", "--bundle",
                                container.folder, container.id)
    assert result.code == 1 and b"cannot take over the host's network" in result.stderr


@pytest.mark.parametrize("annotations", [SANDBOX, {"io.alcove.allow": "a.test"}])
def test_no_listener_for_all_ports_comes_into_dom0s_network(alcove_oci, annotations):
    container = alcove_oci.container("true", linux=namespaces(network="/proc/1/ns/net"),
                                     annotations=annotations)
    result = alcove_oci.lab.run("unshare", "-n", *alcove_oci.command, "run", "--bundle",
                                container.folder, container.id)
    assert result.code == 1 and b"cannot share the host's network" in result.stderr


def test_a_created_container_has_fetched_its_program_before_it_is_started(alcove_oci):
    alcove_oci.container().create()
    alcove_oci.lab.wait_for(
        "[ $(awk '/^rchar/ { print $2 }' /proc/$(pgrep -nx alcove-share)/io) -ge "
        f"$(stat -c %s {bundles.ROOT}/bin/busybox) ]")


def test_a_pod_is_one_zone_whose_containers_come_and_go(alcove_oci):
    lab = alcove_oci.lab
    sizes = {f"{CRI}sandbox-memory": str(400 << 20), f"{CRI}sandbox-cpu-quota": "100000"}
    with pod_cgroup(lab, 464 << 20) as within, leaving_nothing(lab), alcove_oci.tidy():
        sandbox = alcove_oci.container(annotations=SANDBOX | sizes, hostname="pod",
                                       linux=within).start()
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


def test_a_pod_is_not_sized_for_its_sidecar_alone(alcove_oci):
    sums = {f"{CRI}sandbox-memory": str(32 << 20), f"{CRI}sandbox-cpu-quota": "10000",
            f"{CRI}sandbox-cpu-shares": "1638"}
    with pod_cgroup(alcove_oci.lab, "max") as within, alcove_oci.tidy():
        zone = zone_of(alcove_oci.container(annotations=SANDBOX | sums, linux=within).create())
        assert zone["memory_bytes"] >= 640 << 20 and zone["cpus"] == 2


def test_a_read_only_bind_holds_against_the_zones_own_root(alcove_oci):
    every = ["CAP_SYS_ADMIN", "CAP_DAC_OVERRIDE"]
    said = alcove_oci.output_of(
        "mount -o remount,bind,rw /data; mount -o remount,bind,rw /; touch /data/x /x 2>&1 || true",
        root={"readonly": True}, mounts=[bind("$BUNDLE", "/data", "ro")],
        process={"capabilities": dict.fromkeys(("bounding", "effective", "permitted"), every)})
    assert said.count("Read-only file system") == 2


def test_the_zone_takes_over_the_engines_interface(alcove_oci):
    """With routes as Cilium makes them."""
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
            route add default via 10.66.0.1 mtu 1230'""")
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


def test_a_bundle_as_dockerd_29_sends_it(alcove_oci):
    """It has a time namespace and no hook, and its interface arrives between create and start."""
    lab = alcove_oci.lab
    container = alcove_oci.container("ip -o -4 address show eth0; " + bundles.IDLE, linux={
        "namespaces": [*namespaces()["namespaces"], {"type": "time"}],
        "resources": {"blockIO": {}, "memory": {"disableOOMKiller": False}, "cpu": {}},
        "sysctl": {"net.ipv4.ip_unprivileged_port_start": "0"}}).create()
    plug(container, 0)
    container.must("start")
    lab.wait_for(f"grep ready {container.folder}/out")
    assert "inet 10.66.0.7/24" in container.read("out")
    container.sh("ping -c1 10.66.0.1")
    lab.sh("ip link delete plug0")


def test_the_zone_follows_interfaces_that_come_and_go(alcove_oci):
    def await_addresses(*wanted):
        lab.wait_for(f"[ \"$({' '.join(alcove_oci.command)} exec {container.id} ip -o -4 address | "
                     f"awk '/eth/ {{print $2, $4}}' | xargs)\" = '{' '.join(wanted)}' ]")

    lab = alcove_oci.lab
    container = alcove_oci.container().start()
    plug(container, 0)
    await_addresses("eth0 10.66.0.7/24")
    lab.check("alcove-lab-agent", "kill")
    try:
        plug(container, 1)
    finally:
        lab.check("alcove-lab-agent", "start")
    await_addresses("eth0 10.66.0.7/24", "eth1 10.66.1.7/24")
    container.sh("ping -c1 10.66.0.1; ping -c1 10.66.1.1")

    # A broadcast is heard on its own network's interface alone.
    ask_for = f"{container.folder}/../rootfs/bin/arping -c1 -w3 -I"
    macs = container.sh("cat /sys/class/net/eth[01]/address").split()
    for number, mac in enumerate(macs):
        assert mac in lab.sh(f"{ask_for} plug{number} 10.66.{number}.7")
    assert {" ".join(line.split()[:3]) for line in container.sh("ip -4 neigh").splitlines()} == {
        "10.66.0.1 dev eth0", "10.66.1.1 dev eth1"}

    lab.sh("ip link delete plug0")
    await_addresses("eth0 10.66.1.7/24")
    container.sh("ping -c1 10.66.1.1")
    lab.sh(f"nsenter -n -t {container.read('pid')} ip route add blackhole 10.67.0.0/16")
    lab.wait_for(f"grep 'was not followed.*only plain routes' {container.folder}/err")
    lab.sh(f"nsenter -n -t {container.read('pid')} ip route del 10.67.0.0/16; ip link delete plug1")
    await_addresses()


def test_a_tmpfs_is_open_to_all_unless_it_covers_a_folder(alcove_oci):
    mounts = [{"destination": path, "type": "tmpfs", "source": "tmpfs"}
              for path in ("/var/fresh", "/home")]
    alcove_oci.lab.sh(f"rm -rf {bundles.ROOT}/var/fresh")
    assert alcove_oci.output_of("stat -c %a /var/fresh /home", mounts=mounts) == "1777\n755"


def test_a_supplementary_group_opens_a_volume(alcove_oci):
    """As the kubelet prepares one for fsGroup."""
    container = alcove_oci.container(
        "cd /v; echo more >> old; echo new > new; mkdir sub; ln -s x sub/link; mv old sub; rm new",
        process={"user": {"uid": 1000, "gid": 1000, "additionalGids": [3000, 2000]}},
        mounts=[bind("$BUNDLE/v", "/v")])
    lab = alcove_oci.lab
    lab.sh(f"cd {container.folder}; mkdir -m 2770 v; install -m 660 /dev/null v/old; "
           "chgrp -R 2000 v")
    result = container.run()
    assert result.code == 0, result.stderr
    assert lab.sh(f"cd {container.folder}/v; stat -c %u:%g sub sub/link; cat sub/old").split() == [
        "1000:2000", "1000:2000", "more"]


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


def test_a_pod_behind_the_gateway_keeps_its_address(alcove_oci):
    def fetch():
        return lab.sh("curl -sS 10.66.0.7:81/page '[fd66::7]:81/page'")

    lab = alcove_oci.lab
    pod = alcove_oci.container(
        "echo hi > /dev/page; httpd -p 81 -h /dev; httpd -p 127.0.0.1:82 -h /dev; " + bundles.IDLE,
        annotations=SANDBOX | {"io.alcove.allow": "a.test"}).start()
    plug(pod, 0)
    lab.sh("ip address add fd66::1/64 dev plug0 nodad; "
           f"nsenter -n -t {pod.read('pid')} ip address add fd66::7/64 dev eth0 nodad")
    assert fetch() == "hi\nhi"
    assert lab.run("curl", "-sS", "10.66.0.7:82/page").code != 0
    pod.sh("! nc -w 20 10.66.0.1 80")
    assert "10.66.0.1" in lab.sh(f"alcove denials {pod.id}")

    lab.check("alcove-lab-agent", "kill")
    lab.sh(f"pkill -KILL --cgroup /alcove-oci/{pod.id}/zone -x alcove-gateway")
    lab.check("alcove-lab-agent", "start")
    assert fetch() == "hi\nhi"
    lab.sh("ip link delete plug0")


def test_the_operators_annotation_wins_over_the_containers(alcove_oci):
    container = alcove_oci.container(annotations={"io.alcove.allow": "b.test"})
    alcove_oci.lab.sh(f"cd {container.folder}; {' '.join(alcove_oci.command)} --annotation "
                      f"io.alcove.allow=a.test:80 create {container.id} </dev/null >out 2>err")
    rules = alcove_oci.lab.sh(f"alcove inspect {container.id}")
    assert "a.test:80" in rules and "b.test" not in rules


def test_localhost_in_a_pods_namespace_is_the_zones(alcove_oci):
    """As containerd dials for "kubectl port-forward"."""
    lab = alcove_oci.lab
    pod = alcove_oci.container(
        "seq 200000 > /dev/page; httpd -p 127.0.0.1:81 -h /dev; httpd -p '[::1]:82' -h /dev; "
        + bundles.IDLE, annotations=SANDBOX).start()
    inside = f"nsenter -n -t {pod.read('pid')}"
    lab.sh(f"{inside} ip link set lo up")
    for port in 81, 82:
        lab.sh(f"{inside} curl -sS 127.0.0.1:{port}/page | cmp - <(seq 200000)")
    assert lab.run("sh", "-c", f"{inside} curl -sS 127.0.0.1:83").code in (7, 55, 56)
    assert '"container.dial"' in lab.sh(f"alcove audit --json --zone {pod.id}")


def test_the_engines_cgroup_shows_memory_and_any_oom_kill(alcove_oci):
    def await_mib(test):
        lab.wait_for(f"[ $(($(cat /sys/fs/cgroup/user/memory.current) >> 20)) {test} ]")

    lab = alcove_oci.lab
    container = alcove_oci.container(
        linux={"cgroupsPath": "/user", "resources": {"memory": {"limit": 200 << 20}}},
        mounts=[{"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"}]).start()
    container.sh("dd if=/dev/zero of=/tmp/held bs=1M count=150")
    await_mib("-ge 150")
    await_mib("-lt 180")
    assert container.verb("exec", "dd", "if=/dev/zero", "of=/dev/null", "bs=100M").code == 137
    lab.wait_for("grep -x 'oom_kill 1' /sys/fs/cgroup/user/memory.events")

    # The figure gives way to whatever else needs room under a limit in dom0, as a helper may.
    lab.sh("""cd /sys/fs/cgroup/user; echo 200M > memory.max; echo $$ > cgroup.procs
              dd if=/dev/zero of=/dev/null bs=150M count=1; echo 100M > memory.max""")
    await_mib("-ge 60")
    assert lab.sh("grep 'oom_kill ' /sys/fs/cgroup/user/memory.events") == "oom_kill 1"
    container.sh("rm /tmp/held")
    await_mib("-lt 30")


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
