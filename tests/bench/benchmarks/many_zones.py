"""What "alcove ps" and "alcove exec" cost with few idle zones, and with many.

BENCH_ZONES="FEW MANY" changes the counts. The time of ps is divided by the count; an exec enters
one zone, so its time is not. Neither ratio should be above 1.
"""
import functools
import os

from alcove_lab.client import Lab

from ..comparison import Comparison, interleave
from ..hosts import Hosts, time_command

START = "alcove run -d busybox sleep 1000000"
SECONDS_PER_START = 60


def time_ps(lab: Lab, ids: list[str]) -> float:
    return time_command(lab, "\n".join(ids), "alcove", "ps", "-q").exit * 1000 / len(ids)


def time_exec(lab: Lab, zone: str) -> float:
    return time_command(lab, "hi", "alcove", "exec", zone, "echo", "hi").exit


def grow_to(lab: Lab, count: int) -> list[str]:
    missing = count - len(lab.check("alcove", "ps", "-q").text.split())
    lab.sh(f"seq {missing} | xargs -P2 -I{{}} {START}", timeout=SECONDS_PER_START * count)
    return lab.check("alcove", "ps", "-q").text.split()


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if not (lab := hosts.get("alcove")):
        return []
    few, many = map(int, os.environ.get("BENCH_ZONES", "10 100").split())
    runs = {}
    for count in few, many:
        ids = grow_to(lab, count)
        runs[f"{count} zones"] = interleave({"ps": functools.partial(time_ps, lab, ids),
                                             "exec": functools.partial(time_exec, lab, ids[-1])},
                                            rounds)
    lab.sh("alcove rm -f $(alcove ps -aq)", timeout=600)
    return [Comparison(name, unit, {size: run[verb] for size, run in runs.items()},
                       subject=f"{many} zones")
            for verb, name, unit in [("ps", "ps, per zone", "us"), ("exec", "exec", "ms")]]
