"""containerd, Docker and podman in a lab, for tests and benchmarks."""
import json
from collections.abc import Mapping
from pathlib import Path

from . import debian, images
from .client import Lab
from .product import BUSYBOX_ARCHIVE

# containerd takes the name in the archive for a tag.
REPOSITORY = "localhost/lab"
IMAGE = f"{REPOSITORY}:busybox"
CONTAINERD_LOG = "/var/log/containerd.log"
CONTAINERD_PID = "/run/lab-containerd.pid"
DOCKER_LOG = "/var/log/dockerd.log"
DOCKER_PID = "/run/docker.pid"
EXAMPLES = Path(__file__).resolve().parents[3] / "dom0-agent/oci/examples"


def packages(suite: str = "") -> str:
    """For "up --with"."""
    client = "" if (suite or debian.own_suite()) == "bookworm" else ",docker-cli"
    return ("containerd,containernetworking-plugins,docker-compose,docker.io,iptables,mount,"
            f"podman,runc{client}")


def start_containerd(lab: Lab, config: str = "version = 2", namespace: str = "default",
                     subnet: str = "10.77.0.0/24") -> None:
    """With IMAGE, and a bridge for CNI."""
    bridge = {"cniVersion": "1.0.0", "name": "lab", "plugins": [{
        "type": "bridge", "bridge": "lab0", "isGateway": True, "mtu": 1400,
        "ipam": {"type": "host-local", "subnet": subnet, "routes": [{"dst": "0.0.0.0/0"}]}}]}
    lab.write("/etc/containerd/config.toml", config.encode())
    lab.write("/etc/cni/net.d/00-lab.conflist", json.dumps(bridge).encode())
    lab.sh(f"modprobe -a overlay tun; mkdir -p /opt/cni; ln -sfn /usr/lib/cni /opt/cni/bin; "
           f"setsid containerd </dev/null >{CONTAINERD_LOG} 2>&1 & echo $! >{CONTAINERD_PID}")
    lab.wait_for("ctr version")
    lab.check("ctr", "-n", namespace, "image", "import", "--base-name", REPOSITORY, BUSYBOX_ARCHIVE)


def stop_containerd(lab: Lab) -> None:
    lab.sh(f"pid=$(cat {CONTAINERD_PID}); kill $pid; tail -s 0.1 --pid $pid -f /dev/null")


def start_docker(lab: Lab, more_runtimes: Mapping[str, object] = {},
                 default: str = "alcove") -> None:
    """With the shipped settings and IMAGE."""
    settings = json.loads((EXAMPLES / "daemon.json").read_text())
    settings["runtimes"].update(more_runtimes)
    lab.write("/etc/docker/daemon.json", json.dumps(settings).encode())
    lab.sh(f"modprobe -a overlay tun; setsid dockerd --default-runtime {default} "
           f"</dev/null >{DOCKER_LOG} 2>&1 &")
    lab.wait_for("curl -sf --unix-socket /run/docker.sock localhost/_ping")
    lab.check("docker", "import", "-c", f"ENV {images.SEARCH_PATH}", "-", IMAGE,
              stdin=images.busybox_layer())


def stop_docker(lab: Lab) -> None:
    """It leaves its bridge, and a firewall that forwards nothing for other engines."""
    lab.sh(f"pid=$(cat {DOCKER_PID}); kill $pid; tail -s 0.1 --pid $pid -f /dev/null; "
           "ip link delete docker0; iptables -P FORWARD ACCEPT")


def prepare_podman(lab: Lab) -> None:
    """The lab has no systemd."""
    lab.write("/etc/containers/containers.conf", b"""
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        runtime = "/usr/bin/alcove-oci"
        [containers]
        log_driver = "k8s-file"
        [network]
        network_config_dir = "/etc/containers/networks"
        """)
    lab.sh("modprobe -a overlay tun; "
           f"podman tag $(podman pull -q oci-archive:{BUSYBOX_ARCHIVE}) {IMAGE}")
