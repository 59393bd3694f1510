"""Many idle zones of the default size: what each takes, and whether the last starts as fast.

BENCH_DENSITY changes their number.
"""
import json
import os

from alcove_lab.client import Lab

from ..comparison import Comparison
from ..hosts import Hosts, time_command

SECONDS_PER_ZONE = 30
KIB = 1024


def free_bytes(lab: Lab) -> tuple[int, int]:
    """The pool's and dom0's. dom0's cache of files counts as free, since it would give way."""
    pool = json.loads(lab.sh("alcove host info --json"))["pool_free_bytes"]
    return pool, int(lab.sh("sync; awk '/MemAvailable/ { print $2 }' /proc/meminfo")) * KIB


def time_starts(lab: Lab, rounds: int) -> list[float]:
    command = ["alcove", "run", "--rm", "busybox", "echo", "hi"]
    return [time_command(lab, "hi", *command).output for _ in range(rounds + 3)][3:]


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if not (lab := hosts.get("alcove")):
        return []
    count = int(os.environ.get("BENCH_DENSITY", "300"))
    timeout = SECONDS_PER_ZONE * count
    first = time_starts(lab, rounds)
    before = free_bytes(lab)
    lab.sh(f"seq {count} | xargs -P2 -I{{}} alcove run -d busybox sleep 1000000", timeout=timeout)
    pool, dom0 = ((old - new) / count / KIB for old, new in zip(before, free_bytes(lab)))
    last = time_starts(lab, rounds)
    answers = lab.sh("alcove ps -q | xargs -P2 -I{} alcove exec {} echo hi", timeout=timeout)
    lab.sh("alcove rm -f $(alcove ps -aq)", timeout=timeout)
    return [
        Comparison("memory per idle zone", "KiB",
                   {"pool": [pool], "dom0": [dom0], "together": [pool + dom0]}, subject=None),
        Comparison("zones that answer exec", "", {f"of {count}": [answers.split().count("hi")]},
                   subject=None),
        Comparison("start among zones", "ms", {f"beside {count}": last, "alone": first},
                   subject=f"beside {count}"),
    ]
