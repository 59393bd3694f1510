"""A Kubernetes cluster of two nodes. The control plane runs beside the emulators, on loopback."""
import contextlib
import json
import secrets
import shutil
import socket
import subprocess
import time

from alcove_lab import cache, engines, images, tools
from alcove_lab.engines import EXAMPLES

PACKAGES = ["etcd", *(f"kubernetes-{part}=1.34" for part in ("server", "node", "client"))]
PROGRAMS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl",
            "kubelet", "kube-proxy"]
# The API server dials a node by its name, and its emulator forwards the kubelet's port from there.
NODES = ["127.0.0.2", "127.0.0.3"]
FORWARDED_ADDRESS = "10.0.3.15"
# From docs/engines.md.
RESERVED_BYTES = ("echo $(($(getconf _PHYS_PAGES) * 4096 - "
                  "$(alcove host info --json | jq .pool_bytes)))")
API_IN_LAB = "10.0.3.100:6443"
PAUSE = "localhost/pause:latest"
TIMEOUT = 600


def programs():
    def fetch(folder):
        prefix = folder.with_name("prefix")
        tools.run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *PACKAGES)
        folder.mkdir()
        for name in PROGRAMS:
            shutil.copy(prefix / "bin" / name, folder)

    return cache.cached("kubernetes", (PACKAGES, PROGRAMS), fetch)


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for _ in range(count)]


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.programs = programs()
        self.token = secrets.token_hex()
        self.labs = {}
        self.etcd_port, self.peer_port, self.api_port, self.node_port = free_ports(4)

    def lab_flags(self, index):
        """Its eth1 leads to the control plane, and its eth2 to the other node."""
        control = (f"user,id=control,restrict=on,net=10.0.3.0/24,hostfwd=tcp:{NODES[index]}:"
                   f"{self.node_port}-{FORWARDED_ADDRESS}:{self.node_port},"
                   f"guestfwd=tcp:{API_IN_LAB}-cmd:{images.BUSYBOX} nc 127.0.0.1 {self.api_port}")
        peer = (f"dgram,id=peer,local.type=unix,local.path={self.folder}/{index},"
                f"remote.type=unix,remote.path={self.folder}/{1 - index}")
        return ["--with", engines.packages(), "--share", str(self.programs), "--emulator-args="
                f"-netdev '{control}' -device virtio-net-pci,netdev=control,romfile= "
                f"-netdev {peer} -device virtio-net-pci,netdev=peer,romfile=,"
                f"mac=52:54:00:00:04:0{index}"]

    def kubeconfig(self, server):
        return json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": f"https://{server}",
                                                     "insecure-skip-tls-verify": True}}],
            "users": [{"name": "lab", "user": {"token": self.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]})

    def command(self, *arguments):
        return [self.programs / "kubectl", f"--kubeconfig={self.folder}/kubeconfig",
                f"--cache-dir={self.folder}", *arguments]

    def kubectl(self, *arguments, stdin=""):
        return subprocess.run(self.command(*arguments), cwd=self.folder, input=stdin, text=True,
                              capture_output=True, timeout=TIMEOUT + 60)

    def must(self, *arguments, **keywords):
        done = self.kubectl(*arguments, **keywords)
        assert done.returncode == 0, done.stderr + self.kubectl("describe", "pods").stdout
        return done.stdout.strip()

    def wait_until(self, is_done, describe):
        deadline = time.monotonic() + TIMEOUT
        while not is_done():
            assert time.monotonic() < deadline, (describe(), self.must("describe", "pods"))
            time.sleep(2)

    def wait_for(self, text, *arguments):
        self.wait_until(lambda: text in self.kubectl(*arguments).stdout,
                        lambda: self.kubectl(*arguments))

    def spawn(self, name, *arguments):
        log = self.enter_context(open(self.folder / f"{name}.log", "wb"))
        process = self.enter_context(subprocess.Popen(
            [self.programs / name, *arguments], cwd=self.folder, stdout=log, stderr=log))
        self.callback(process.kill)

    def start_control_plane(self):
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, self.peer_port))
        (self.folder / "tokens").write_text(f"{self.token},lab,lab,system:masters\n")
        (self.folder / "kubeconfig").write_text(self.kubeconfig(f"127.0.0.1:{self.api_port}"))
        tools.run("openssl", "genrsa", "-out", self.folder / "accounts.key", "2048")
        self.spawn("etcd", "--data-dir=etcd", "--unsafe-no-fsync", f"--listen-client-urls={etcd}",
                   f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}")
        self.spawn("kube-apiserver", f"--etcd-servers={etcd}", "--cert-dir=certificates",
                   "--bind-address=127.0.0.1", f"--secure-port={self.api_port}",
                   "--advertise-address=10.0.3.100", "--endpoint-reconciler-type=none",
                   "--service-cluster-ip-range=10.96.0.0/24", "--token-auth-file=tokens",
                   "--service-account-key-file=accounts.key", "--service-account-issuer=lab",
                   "--service-account-signing-key-file=accounts.key",
                   "--disable-admission-plugins=ServiceAccount",
                   "--kubelet-preferred-address-types=Hostname")
        self.wait_for("ok", "get", "--raw", "/readyz")
        common = ["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"]
        self.spawn("kube-scheduler", *common)
        # An emulated node can be silent for long.
        self.spawn("kube-controller-manager", *common, "--node-monitor-grace-period=10m")
        self.must("apply", "-f", EXAMPLES / "runtimeclass.yaml")

    def start_node(self, index, lab):
        """With the shipped snippet, but for the cgroup driver, and with egress rules allowed."""
        self.labs[NODES[index]] = lab
        snippet = (EXAMPLES / "containerd.toml").read_text()
        engines.start_containerd(
            lab, snippet.replace("SystemdCgroup = true", "SystemdCgroup = false")
            .replace('["io.alcove.cpus"]', '["io.alcove.allow"]')
            + f'[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "{PAUSE}"\n'
            + '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]\n'
            + 'runtime_type = "io.containerd.runc.v2"\n', "k8s.io", f"10.77.{index}.0/24")
        pause = self.folder / "pause.tar"
        images.write_oci_archive(pause, PAUSE, [images.busybox_layer()],
                                 {"Cmd": ["/bin/sleep", "1000000"]})
        lab.check("ctr", "-n", "k8s.io", "image", "import", "-", stdin=pause.read_bytes())
        lab.write("/etc/kubeconfig", self.kubeconfig(API_IN_LAB).encode())
        lab.write("/etc/kubelet.json", json.dumps({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "port": self.node_port, "cgroupDriver": "cgroupfs", "syncFrequency": "20s",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"}, "makeIPTablesUtilChains": False,
            "systemReserved": {"memory": lab.sh(RESERVED_BYTES)},
        }).encode())
        own = f"--kubeconfig /etc/kubeconfig --hostname-override {NODES[index]}"
        lab.sh(f"""
            ip address add {FORWARDED_ADDRESS}/24 dev eth1; ip link set eth1 up
            ip address add 10.0.4.{index + 1}/24 dev eth2; ip link set eth2 up
            ip route add 10.77.{1 - index}.0/24 via 10.0.4.{2 - index}
            modprobe -a br_netfilter nf_conntrack
            cp /share/kubelet /share/kube-proxy /usr/local/bin
            exec </dev/null >/var/log/kubernetes.log 2>&1
            setsid --fork kubelet {own} --config /etc/kubelet.json --node-ip 10.0.4.{index + 1}
            setsid --fork kube-proxy {own} --cluster-cidr 10.77.0.0/16""")

    def await_nodes(self):
        """And labels them as the manual says."""
        for node in NODES:
            self.wait_for(" Ready", "get", "node", node)
            self.must("label", "node", node, "feature.node.kubernetes.io/alcove=true")
