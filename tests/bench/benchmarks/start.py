"""Running `echo` from the busybox image, in each kind of sandbox."""
import functools
import json
from collections.abc import Callable
from pathlib import Path

from alcove_lab import images
from alcove_lab.host import Host

from .. import containers, microvm
from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import BUSYBOX, Hosts, Timing, earn_template, read_counters, time_command

MEMORY_MIB = 512
WORKLOAD = ["echo", "hi"]
RUN = ["alcove", "run", "--rm", "-m", f"{MEMORY_MIB}m"]
COLD = "alcove --cold"
# The last of so many in a row also pays for clearing up after the one before it.
BACK_TO_BACK = 3
PHASE_TIMER = Path(__file__).parents[1] / "dom0/phases.py"
# Each is named with the moment that ends it.
PHASES = {"defined": "CLI, image, record", "started": "copy, launch VMM",
          "output": "container, workload", "stopped": "drain, end VMM", "exit": "remove"}

Contenders = dict[str, tuple[Host, list[str]]]


def prepare(hosts: Hosts) -> Contenders:
    contenders: Contenders = {}
    if host := hosts.get("alcove"):
        contenders[SUBJECT] = host, [*RUN, BUSYBOX, *WORKLOAD]
        earn_template(host, *contenders[SUBJECT][1])
        contenders[COLD] = host, [*RUN, "--cold", BUSYBOX, *WORKLOAD]
    if (host := hosts.get("peers")) and microvm.load_kvm(host):
        microvm.write_root_disk(host, images.busybox_layer())
        contenders["kvm cold"] = host, microvm.command(MEMORY_MIB, *WORKLOAD)
        contenders["kvm restored"] = host, microvm.snapshot(host, MEMORY_MIB, *WORKLOAD)
    if host := hosts.for_containers():
        for name, command in containers.prepare(host, *WORKLOAD).items():
            contenders[name] = host, command
    return contenders


def race(contenders: Contenders, rounds: int, times: int) -> dict[str, list[Timing]]:
    return interleave({name: functools.partial(time_command, host, "hi", *command, times=times)
                       for name, (host, command) in contenders.items()}, rounds)


def compare(title: str, runs: dict[str, list[Timing]], subject: str) -> list[Comparison]:
    return [Comparison(f"{title}, to {moment}", "ms",
                       {name: [getattr(run, moment) for run in runs[name]] for name in runs},
                       subject)
            for moment in Timing._fields]


def tabulate(title: str, unit: str, sample: Callable[[Host, list[str]], dict[str, float]],
             contenders: Contenders, rounds: int) -> list[Comparison]:
    """One row for each key of a sample, for copies and for cold starts."""
    if SUBJECT not in contenders:
        return []
    runs = interleave({name: functools.partial(sample, *contenders[name])
                       for name in (SUBJECT, COLD)}, rounds)
    return [Comparison(f"{title}: {key}", unit,
                       {name: [run[key] for run in runs[name]] for name in runs}, subject=None)
            for key in runs[SUBJECT][0]]


def count_work(contenders: Contenders, rounds: int) -> list[Comparison]:
    """These carry over to real hardware far better than times do."""
    def count(host: Host, command: list[str]) -> dict[str, float]:
        before = read_counters(host)
        host.check(*command)
        return {key: value - before[key] for key, value in read_counters(host).items()}

    return tabulate("per start", "", count, contenders, min(rounds, 3))


def time_phases(contenders: Contenders, rounds: int) -> list[Comparison]:
    def run(host: Host, command: list[str]) -> dict[str, float]:
        moments = json.loads(host.check("python3", "-c", PHASE_TIMER.read_text(), *command).stdout)
        ends = [moments[moment] for moment in PHASES]
        return {phase: end - start for phase, start, end in zip(PHASES.values(), [0, *ends], ends)}

    return tabulate("phase", "ms", run, contenders, rounds)


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    contenders = prepare(hosts)
    cold = {name: contenders[name] for name in (COLD, "kvm cold") if name in contenders}
    warm = {name: contender for name, contender in contenders.items() if name not in cold}
    # Apart, since a boot crowds out what the emulator has translated for all the others.
    return [*compare("start", race(warm, rounds, times=1), SUBJECT),
            *compare("back to back", race(warm, rounds, BACK_TO_BACK), SUBJECT),
            *compare("cold start", race(cold, rounds, times=1), COLD),
            *time_phases(contenders, rounds), *count_work(contenders, rounds)]
