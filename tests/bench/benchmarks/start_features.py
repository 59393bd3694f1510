"""What identity and audit together, and the network, add to a start."""
import functools
import statistics

from alcove_lab.client import Lab

from ..comparison import Comparison, interleave
from ..hosts import Hosts, read_settings, restart_with, time_command

BARE = {"identity": {"enabled": False}, "audit": {"enabled": False}}
MIN_PAIRS = 30
STARTS_PER_SAMPLE = 3


def time_start(lab: Lab, *options: str) -> float:
    command = ["alcove", "run", "--rm", *options, "busybox", "echo", "hi"]
    return time_command(lab, "hi", *command).output


def time_under(lab: Lab, settings: dict[str, object]) -> float:
    """A new agent makes a new template, whose first copy is left out."""
    restart_with(lab, settings)
    time_start(lab)
    return statistics.median(time_start(lab) for _ in range(STARTS_PER_SAMPLE))


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if not (lab := hosts.labs().get("alcove")):
        return []
    pairs, usual = max(rounds, MIN_PAIRS), read_settings(lab)
    network = interleave({"with": functools.partial(time_start, lab, "--allow", "a.test"),
                          "without": functools.partial(time_start, lab, "--network", "none")},
                         pairs)
    records = interleave({"with": functools.partial(time_under, lab, usual),
                          "without": functools.partial(time_under, lab, usual | BARE)}, pairs)
    restart_with(lab, usual)
    return [Comparison("start, network", "ms", network, subject="with"),
            Comparison("start, identity and audit", "ms", records, subject="with")]
