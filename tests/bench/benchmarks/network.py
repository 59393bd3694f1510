"""TCP between a guest and a server in its dom0: the gateway against QEMU's user-mode network."""
import functools
import io
import tarfile

from alcove_lab import images
from alcove_lab.client import Lab

from .. import microvm
from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import Hosts
from ..workloads import read_own

SERVER, PORT = "198.51.100.1", "5001"
MEASURES = {"down": ("TCP download", "MiB/s"), "up": ("TCP upload", "MiB/s"),
            "requests": ("requests, one connection", "/s"),
            "connections": ("requests, a connection each", "/s")}
ARGUMENTS = [SERVER, PORT, *MEASURES]
CLIENT = f"""
ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up; ip route add default via 10.0.2.2
traffic {" ".join(ARGUMENTS)}
"""


def layer_with(program: bytes) -> bytes:
    layer = io.BytesIO(images.busybox_layer())
    with tarfile.open(fileobj=layer, mode="a") as archive:
        images.add_entry(archive, "bin/traffic", program, mode=0o755)
        images.add_entry(archive, "client", CLIENT.encode())
    return layer.getvalue()


def prepare(name: str, lab: Lab) -> list[str]:
    program = (lab.build / "bench/traffic").read_bytes()
    lab.write("/usr/local/bin/traffic", program, 0o755)
    lab.sh(f"ip address add {SERVER}/32 dev lo; traffic {SERVER} {PORT} serve")
    if name != SUBJECT:
        microvm.load_kvm(lab)
        microvm.write_root_disk(lab, layer_with(program))
        return [*microvm.command(512, "sh", "/client"), "-netdev", "user,id=net,ipv6=off",
                "-device", "virtio-net-device,netdev=net"]
    lab.check("alcove", "image", "load", "-t", "traffic",
              stdin=images.busybox_with(layer_with(program)))
    return ["alcove", "run", "--rm", "--allow", SERVER, "traffic", "/bin/traffic", *ARGUMENTS]


def run(lab: Lab, command: list[str]) -> list[float]:
    works = map(read_own, lab.check(*command, timeout=600).text.splitlines())
    return [work.operations / work.seconds for work in works]


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    runs = interleave({name if name == SUBJECT else "kvm": functools.partial(
        run, lab, prepare(name, lab)) for name, lab in hosts.labs().items()}, rounds)
    return [Comparison(title, unit, {name: [each[column] for each in runs[name]] for name in runs})
            for column, (title, unit) in enumerate(MEASURES.values())]
