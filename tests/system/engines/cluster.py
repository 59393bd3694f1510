"""A Kubernetes cluster of one node. The control plane runs beside the emulator, on loopback."""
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
PROGRAMS = ["etcd", "kube-apiserver", "kubectl", "kubelet"]
# The API server dials a node by its name, and the emulator forwards that port.
NODE = "localhost"
NODE_ADDRESS = "10.0.3.15"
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

    return cache.cached("kubernetes", PACKAGES, fetch)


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
        self.etcd_port, self.peer_port, self.api_port, self.node_port = free_ports(4)

    def lab_flags(self):
        link = (f"user,id=cluster,restrict=on,net=10.0.3.0/24,"
                f"hostfwd=tcp:127.0.0.1:{self.node_port}-{NODE_ADDRESS}:{self.node_port},"
                f"guestfwd=tcp:{API_IN_LAB}-cmd:{images.BUSYBOX} nc 127.0.0.1 {self.api_port}")
        return ["--with", engines.PACKAGES, "--share", str(self.programs), "--hypervisor-args",
                "dom0_mem=2G",
                f"--emulator-args=-netdev '{link}' -device virtio-net-pci,netdev=cluster,romfile="]

    def kubeconfig(self, server):
        return json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": f"https://{server}",
                                                     "insecure-skip-tls-verify": True}}],
            "users": [{"name": "lab", "user": {"token": self.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]})

    def kubectl(self, *arguments, stdin=""):
        return subprocess.run(
            [self.programs / "kubectl", "--kubeconfig=kubeconfig", "--cache-dir=.", *arguments],
            cwd=self.folder, input=stdin, text=True, capture_output=True, timeout=TIMEOUT + 60)

    def must(self, *arguments, **keywords):
        done = self.kubectl(*arguments, **keywords)
        assert done.returncode == 0, done.stderr + self.kubectl("describe", "pods").stdout
        return done.stdout.strip()

    def wait_for(self, text, *arguments):
        deadline = time.monotonic() + TIMEOUT
        while text not in (done := self.kubectl(*arguments)).stdout:
            assert time.monotonic() < deadline, (done, self.kubectl("describe", "pods").stdout)
            time.sleep(1)

    def spawn(self, name, *arguments):
        log = self.enter_context(open(self.folder / f"{name}.log", "wb"))
        process = self.enter_context(subprocess.Popen(
            [self.programs / name, *arguments], cwd=self.folder, stdout=log, stderr=log))
        self.callback(process.kill)

    def start_control_plane(self):
        """Pods name their node, so there is no scheduler, and nothing needs a controller."""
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
        self.must("apply", "-f", EXAMPLES / "runtimeclass.yaml")

    def start_node(self, lab):
        """With the shipped snippet, but for the cgroup driver: the lab has no systemd."""
        snippet = (EXAMPLES / "containerd.toml").read_text()
        engines.start_containerd(
            lab, snippet.replace("SystemdCgroup = true", "SystemdCgroup = false")
            + f'[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "{PAUSE}"\n'
            + '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]\n'
            + 'runtime_type = "io.containerd.runc.v2"\n', "k8s.io")
        pause = self.folder / "pause.tar"
        images.write_oci_archive(pause, PAUSE, [images.busybox_layer()],
                                 {"Cmd": ["/bin/sleep", "1000000"]})
        lab.check("ctr", "-n", "k8s.io", "image", "import", "-", stdin=pause.read_bytes())
        lab.write("/etc/kubeconfig", self.kubeconfig(API_IN_LAB).encode())
        lab.write("/etc/kubelet.json", json.dumps({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "port": self.node_port, "cgroupDriver": "cgroupfs", "syncFrequency": "5s",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"}, "makeIPTablesUtilChains": False,
        }).encode())
        lab.sh(f"ip address add {NODE_ADDRESS}/24 dev eth1; ip link set eth1 up;"
               "cp /share/kubelet /usr/local/bin; setsid --fork kubelet --config /etc/kubelet.json "
               f"--kubeconfig /etc/kubeconfig --hostname-override {NODE} --node-ip {NODE_ADDRESS} "
               "--node-labels feature.node.kubernetes.io/alcove=true "
               "</dev/null >/var/log/kubelet.log 2>&1")
        self.wait_for(" Ready", "get", "nodes")
