"""Many idle zones of the default size: what each takes, and whether the last starts as fast.

BENCH_DENSITY changes their number.
"""
import json
import os

from alcove_lab.host import Host

from ..comparison import Comparison
from ..hosts import BUSYBOX, Hosts, add_idle_zones, own_zones, remove_own_zones, time_command

SECONDS_PER_ZONE = 30
STARTS_PER_ROUND = 5
KIB = 1024


def free_bytes(host: Host) -> tuple[int, int]:
    """The pool's, and dom0's had it lent nothing. Its cache counts as free, since it gives way."""
    info = json.loads(host.sh("sync; alcove host info --json"))
    available = int(host.sh("awk '/MemAvailable/ { print $2 }' /proc/meminfo")) * KIB
    return info["pool_free_bytes"], available + info["pool_lent_bytes"]


def time_starts(host: Host, count: int) -> list[float]:
    command = ["alcove", "run", "--rm", BUSYBOX, "echo", "hi"]
    return [time_command(host, "hi", *command).output for _ in range(count + 3)][3:]


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if not (host := hosts.get("alcove")):
        return []
    count = int(os.environ.get("BENCH_DENSITY", "300"))
    starts = rounds * STARTS_PER_ROUND
    alone = time_starts(host, starts)
    before = free_bytes(host)
    add_idle_zones(host, count)
    pool, dom0 = ((old - new) / count / KIB for old, new in zip(before, free_bytes(host)))
    among = time_starts(host, 2 * starts)
    answers = host.sh("xargs -P2 -I{} alcove exec {} echo hi",
                      stdin="\n".join(own_zones(host)).encode(), timeout=SECONDS_PER_ZONE * count)
    remove_own_zones(host)
    # These cannot take turns with the others, so they enclose them, against the machine's drift.
    alone += time_starts(host, starts)
    return [
        Comparison("memory per idle zone", "KiB",
                   {"pool": [pool], "dom0": [dom0], "together": [pool + dom0]}, subject=None),
        Comparison("zones that answer exec", "", {f"of {count}": [answers.split().count("hi")]},
                   subject=None),
        Comparison("start among zones", "ms", {f"beside {count}": among, "alone": alone},
                   subject=f"beside {count}"),
    ]
