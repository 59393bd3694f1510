"""TCP between a guest and a server in its dom0: the gateway against QEMU's user-mode network."""
import functools
import io
import json
import tarfile
from collections.abc import Iterator

from alcove_lab import images
from alcove_lab.client import Lab

from .. import microvm
from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import PREFIX, WORK, Hosts, remove_own_zones
from ..workloads import read_own

SERVER, PORT = "198.51.100.1", "5001"
MEASURES = {"down": ("TCP download", "MiB/s"), "up": ("TCP upload", "MiB/s"),
            "requests": ("requests, one connection", "/s"),
            "connections": ("requests, a connection each", "/s")}
CROWD, CROWD_PORT = 10_000, "5002"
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


def count_wake_ups(lab: Lab, zone: str) -> int:
    """Of all threads of the zone's helpers, its vCPU among them."""
    zone_id = json.loads(lab.check("alcove", "inspect", zone).stdout)["id"]
    return int(lab.sh(f"sed 's|.*|/proc/&/status|' /sys/fs/cgroup/alcove/{zone_id}/cgroup.threads |"
                      "xargs awk '/^voluntary_ctxt/ {sum += $2} END {print sum}'"))


def time_requests(lab: Lab, zone: str) -> tuple[float, float]:
    """Their rate, and the wake-ups for each, with those of the command's own start."""
    before = count_wake_ups(lab, zone)
    work = read_own(lab.check("alcove", "exec", zone, "traffic", SERVER, PORT, "requests").text)
    return work.operations / work.seconds, (count_wake_ups(lab, zone) - before) / work.operations


def race_crowd(lab: Lab, rounds: int) -> Iterator[Comparison]:
    lab.write(f"{WORK}/crowd.json", json.dumps({"limits": {"connections": 16384}}).encode())
    start = f"alcove run -d --allow {SERVER} --policy {WORK}/crowd.json --name {PREFIX}"
    lab.sh(f"traffic {SERVER} {CROWD_PORT} hold {CROWD}; {start}alone traffic sleep 1000000;"
           f"{start}crowded traffic traffic {SERVER} {CROWD_PORT} crowd {CROWD}")
    lab.wait_for(f"sleep 5; alcove logs {PREFIX}crowded 2>&1 | grep -q .", timeout=1200)
    lab.sh(f"alcove logs {PREFIX}crowded | grep -x connected")
    runs = interleave({name: functools.partial(time_requests, lab, PREFIX + name)
                       for name in ("crowded", "alone")}, rounds)
    yield Comparison(f"requests beside {CROWD:,} idle", "/s",
                     {name: [rate for rate, _ in runs[name]] for name in runs}, subject="crowded")
    yield Comparison("wake-ups for a request", "", {SUBJECT: [each for _, each in runs["alone"]]})
    remove_own_zones(lab)


def measure(hosts: Hosts, rounds: int) -> Iterator[Comparison]:
    labs = hosts.labs()
    runs = interleave({name if name == SUBJECT else "kvm": functools.partial(
        run, lab, prepare(name, lab)) for name, lab in labs.items()}, rounds)
    for column, (title, unit) in enumerate(MEASURES.values()):
        yield Comparison(title, unit,
                         {name: [each[column] for each in runs[name]] for name in runs})
    if SUBJECT in labs:
        yield from race_crowd(labs[SUBJECT], rounds)
