"""Running `echo` from the busybox image, in each kind of sandbox."""
import functools
import json

from alcove_lab import images
from alcove_lab.client import Lab

from .. import containers, microvm
from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import Hosts, Timing, time_command

MEMORY_MIB = 512
WORKLOAD = ["echo", "hi"]
RUN = ["alcove", "run", "--rm", "-m", f"{MEMORY_MIB}m"]
COLD = "alcove --cold"
# The last of so many in a row also pays for clearing up after the one before it.
BACK_TO_BACK = 3

Contenders = dict[str, tuple[Lab, list[str]]]


def prepare(hosts: Hosts) -> Contenders:
    contenders: Contenders = {}
    if lab := hosts.get("alcove"):
        contenders[SUBJECT] = lab, [*RUN, "busybox", *WORKLOAD]
        contenders[COLD] = lab, [*RUN, "--cold", "busybox", *WORKLOAD]
    if lab := hosts.get("peers"):
        microvm.prepare(lab, images.busybox_layer())
        contenders["kvm cold"] = lab, microvm.command(MEMORY_MIB, *WORKLOAD)
        contenders["kvm restored"] = lab, microvm.snapshot(lab, MEMORY_MIB, *WORKLOAD)
        for name, command in containers.prepare(lab, *WORKLOAD).items():
            contenders[name] = lab, command
    return contenders


def race(contenders: Contenders, rounds: int, times: int) -> dict[str, list[Timing]]:
    return interleave({name: functools.partial(time_command, lab, "hi", *command, times=times)
                       for name, (lab, command) in contenders.items()}, rounds)


def compare(title: str, runs: dict[str, list[Timing]], subject: str) -> list[Comparison]:
    return [Comparison(f"{title}, to {moment}", "ms",
                       {name: [getattr(run, moment) for run in runs[name]] for name in runs},
                       subject)
            for moment in Timing._fields]


def count_work(contenders: Contenders, rounds: int) -> list[Comparison]:
    """These carry over to real hardware far better than times do."""
    def read(lab: Lab) -> dict[str, int]:
        return dict(json.loads(lab.check("alcove", "host", "info", "--json").stdout)["counters"])

    def count(lab: Lab, command: list[str]) -> dict[str, int]:
        before = read(lab)
        lab.check(*command)
        return {key: value - before[key] for key, value in read(lab).items()}

    runs = interleave({name: functools.partial(count, *contenders[name])
                       for name in (SUBJECT, COLD)}, rounds)
    return [Comparison(f"per start: {key}", "", {name: [run[key] for run in runs[name]]
                                                 for name in runs}, subject=None)
            for key in runs[SUBJECT][0]]


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    contenders = prepare(hosts)
    singly = race(contenders, rounds, times=1)
    cold = {name: singly[name] for name in (COLD, "kvm cold") if name in singly}
    warm = {name: contender for name, contender in contenders.items() if name not in cold}
    return [*compare("cold start", cold, COLD),
            *compare("start", {name: runs for name, runs in singly.items() if name != COLD},
                     SUBJECT),
            *compare("back to back", race(warm, rounds, BACK_TO_BACK), SUBJECT),
            *(count_work(contenders, min(rounds, 3)) if SUBJECT in contenders else [])]
