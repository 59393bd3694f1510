"""What "alcove ps" and "alcove exec" cost with few idle zones, and with many.

BENCH_ZONES="FEW MANY" changes the counts. The time of ps is divided by the count; an exec enters
one zone, so its time is not. Neither ratio should be above 1.
"""
import functools
import os

from alcove_lab.host import Host

from ..comparison import Comparison, interleave
from ..hosts import Hosts, add_idle_zones, own_zones, remove_own_zones, time_command


def time_ps(host: Host, ids: list[str]) -> float:
    return time_command(host, "\n".join(ids), "alcove", "ps", "-q").exit * 1000 / len(ids)


def time_exec(host: Host, zone: str) -> float:
    return time_command(host, "hi", "alcove", "exec", zone, "echo", "hi").exit


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if not (host := hosts.get("alcove")):
        return []
    few, many = map(int, os.environ.get("BENCH_ZONES", "10 100").split())
    runs = {}
    for count in few, many:
        add_idle_zones(host, count - len(own_zones(host)))
        ids, last = host.check("alcove", "ps", "-q").text.split(), own_zones(host)[-1]
        runs[f"{count} zones"] = interleave({"ps": functools.partial(time_ps, host, ids),
                                             "exec": functools.partial(time_exec, host, last)},
                                            rounds)
    remove_own_zones(host)
    return [Comparison(name, unit, {size: run[verb] for size, run in runs.items()},
                       subject=f"{many} zones")
            for verb, name, unit in [("ps", "ps, per zone", "us"), ("exec", "exec", "ms")]]
