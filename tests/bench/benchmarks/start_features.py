"""What identity and audit together, the network, and what an agent's zone has add to a start."""
import functools
import statistics

from alcove_lab.client import Lab

from ..comparison import Comparison, interleave
from ..hosts import Hosts, earn_template, read_settings, restart_with, time_command

BARE = {"identity": {"enabled": False}, "audit": {"enabled": False}}
MIN_PAIRS = 30
MIN_EQUIPPED_PAIRS = 150
STARTS_PER_SAMPLE = 3


def command_with(*options: str) -> list[str]:
    return ["alcove", "run", "--rm", *options, "busybox", "echo", "hi"]


def time_start(lab: Lab, *options: str) -> float:
    return time_command(lab, "hi", *command_with(*options)).output


def time_under(lab: Lab, settings: dict[str, object]) -> float:
    """A new agent makes new templates."""
    restart_with(lab, settings)
    earn_template(lab, *command_with())
    return statistics.median(time_start(lab) for _ in range(STARTS_PER_SAMPLE))


def time_equipped(lab: Lab, pairs: int) -> Comparison:
    options = ["-v", "/tmp/work:/work", "-v", "cache:/cache", "--secret", "KEY",
               "--allow", "b.test"]
    lab.sh("mkdir -p /tmp/work; echo 0123456789abcdef | alcove secret set KEY --host a.test")
    earn_template(lab, *command_with())
    earn_template(lab, *command_with(*options))
    runs = interleave({"with": functools.partial(time_start, lab, *options),
                       "without": functools.partial(time_start, lab)}, pairs)
    lab.sh("alcove secret rm KEY; alcove volume rm cache")
    return Comparison("start, mount, volume, secret and rule", "ms", runs, subject="with")


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if not (lab := hosts.labs().get("alcove")):
        return []
    pairs, usual = max(rounds, MIN_PAIRS), read_settings(lab)
    equipped = time_equipped(lab, max(pairs, MIN_EQUIPPED_PAIRS))
    network = interleave({"with": functools.partial(time_start, lab, "--allow", "a.test"),
                          "without": functools.partial(time_start, lab, "--network", "none")},
                         pairs)
    records = interleave({"with": functools.partial(time_under, lab, usual),
                          "without": functools.partial(time_under, lab, usual | BARE)}, pairs)
    restart_with(lab, usual)
    return [equipped, Comparison("start, network", "ms", network, subject="with"),
            Comparison("start, identity and audit", "ms", records, subject="with")]
