"""Servers for zones to talk to, inside the offline lab, behind an uplink with an MTU of 1300."""
import contextlib
import io
import json
import tarfile
from pathlib import Path

from alcove_lab import images

SOURCE = Path(__file__).parent / "internet"
FOLDER = "/var/tmp/internet"
ADDRESS = "198.51.100.2"
TRUST_STORE = "/etc/ssl/certs/ca-certificates.crt"


class Internet:
    def __init__(self, lab):
        self.lab = lab

    def heard(self, server):
        """The lines that a server has logged since the last look."""
        log = f"{FOLDER}/{server}.log"
        return self.lab.sh(f"touch {log}; cat {log}; : > {log}").splitlines()

    def requests(self):
        """Those that the API has had since the last look."""
        return [json.loads(line) for line in self.heard("api")]

    def stall(self):
        """The sinks read nothing until they are released."""
        self.lab.sh(f"rm -f {FOLDER}/go {FOLDER}/sink.log")

    def release(self):
        """How many bytes a sink then got, and whether an "end" or a "reset" followed."""
        self.lab.wait_for(f"touch {FOLDER}/go; test -s {FOLDER}/sink.log")
        [outcome] = self.heard("sink")
        self.stall()
        return outcome


def load_probe_image(lab, build):
    """The name of an image of busybox and /probe."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        images.add_entry(archive, "probe", (build / "network-probe").read_bytes(), mode=0o755)
    lab.check("alcove", "image", "load", "-t", "network-probe",
              stdin=images.busybox_with(layer.getvalue()))
    return "network-probe"


@contextlib.contextmanager
def running(lab):
    lab.sh(f"""
        mkdir -p {FOLDER}/site; cd {FOLDER}; echo hello > site/index.html
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock \\
            -addext subjectAltName=DNS:a.test,DNS:b.test,DNS:*.example.com \\
            -keyout key.pem -out site/ca.pem
        cp {TRUST_STORE} roots; cat site/ca.pem >> {TRUST_STORE}
        modprobe veth
        ip netns add internet
        ip link add uplink mtu 1300 type veth peer eth0 mtu 1300 netns internet
        ip address add 198.51.100.1/24 dev uplink
        ip address add fd00:5::1/64 dev uplink nodad
        ip link set uplink up
        ip -n internet address add {ADDRESS}/24 dev eth0
        ip -n internet address add fd00:5::2/64 dev eth0 nodad
        ip -n internet link set eth0 up
        cp /etc/resolv.conf /etc/hosts .
        printf 'search corp\\nnameserver {ADDRESS}\\n' > /etc/resolv.conf
        echo '{ADDRESS} listed.test' >> /etc/hosts""")
    for module in SOURCE.glob("*.py"):
        lab.put(module, f"{FOLDER}/{module.name}")
    try:
        with lab.popen("env", "-C", FOLDER, "timeout", "3600", "nsenter",
                       "--net=/run/netns/internet", "python3", "servers.py") as server:
            assert server.stdout.readline() == b"ready\n", server.stderr.read()
            yield Internet(lab)
    finally:
        lab.sh(f"cp {FOLDER}/resolv.conf {FOLDER}/hosts /etc; ip link delete uplink; "
               f"cp {FOLDER}/roots {TRUST_STORE}; ip netns delete internet; rm -r {FOLDER}")
