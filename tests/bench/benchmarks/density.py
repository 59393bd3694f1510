"""Many idle zones of the default size: what each takes, and whether the last starts as fast.

BENCH_DENSITY changes their number. A real host needs a memory_overcommit that admits them.
"""
import functools
import json
import os

from alcove_lab.host import Host

from ..comparison import Comparison, interleave
from ..hosts import (BUSYBOX, Hosts, add_idle_zones, booted, earn_template, own_zones,
                     read_settings, remove_own_zones, restart_with, time_command)

SECONDS_PER_ZONE = 30
START = ["alcove", "run", "--rm", BUSYBOX, "echo", "hi"]
STARTS_PER_ROUND = 10
KIB = 1024


def free_bytes(host: Host) -> tuple[int, int]:
    """The pool's, and dom0's had it lent nothing. Its cache counts as free, since it gives way."""
    info = json.loads(host.sh("sync; alcove host info --json"))
    available = int(host.sh("awk '/MemAvailable/ { print $2 }' /proc/meminfo")) * KIB
    return info["pool_free_bytes"], available + info["pool_lent_bytes"]


def time_start(host: Host) -> float:
    return time_command(host, "hi", *START).output


def await_rest(host: Host) -> None:
    """Until the hypervisor has hardly an exit in three seconds."""
    host.wait_for("exits() { alcove host info --json | jq .counters.exits_halt; }; "
                  "before=$(exits); sleep 3; [ $(($(exits) - before)) -lt 30 ]", timeout=600)


def crowd(host: Host, empty: Host | None, count: int, rounds: int) -> list[Comparison]:
    """With no second host to take turns with, the starts alone enclose the others."""
    def time_alone() -> list[float]:
        return [] if empty else [time_start(host) for _ in range(starts // 2)]

    starts = rounds * STARTS_PER_ROUND
    for each in host, empty or host:
        earn_template(each, *START)
    alone = time_alone()
    before = free_bytes(host)
    add_idle_zones(host, count)
    await_rest(host)
    pool, dom0 = ((old - new) / count / KIB for old, new in zip(before, free_bytes(host)))
    runs = interleave({name: functools.partial(time_start, each) for name, each in
                       ((f"beside {count}", host), ("alone", empty)) if each}, starts)
    answers = host.sh("xargs -P2 -I{} alcove exec {} echo hi",
                      stdin="\n".join(own_zones(host)).encode(), timeout=SECONDS_PER_ZONE * count)
    remove_own_zones(host)
    runs.setdefault("alone", alone + time_alone())
    return [
        Comparison("memory per idle zone", "KiB",
                   {"pool": [pool], "dom0": [dom0], "together": [pool + dom0]}, subject=None),
        Comparison("zones that answer exec", "", {f"of {count}": [answers.split().count("hi")]},
                   subject=None),
        Comparison("start among zones", "ms", runs, subject=f"beside {count}"),
    ]


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    count = int(os.environ.get("BENCH_DENSITY", "1000"))
    if not (lab := hosts.labs().get("alcove")):
        return crowd(host, None, count, rounds) if (host := hosts.get("alcove")) else []
    usual = read_settings(lab)
    restart_with(lab, usual | {"memory_overcommit": 100})
    with booted(hosts.build, ["alcove"]) as twin:
        results = crowd(lab, twin["alcove"], count, rounds)
    restart_with(lab, usual)
    return results
