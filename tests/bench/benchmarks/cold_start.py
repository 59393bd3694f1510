"""Booting a fresh kernel to run `echo` from the busybox image."""
import functools

from alcove_lab.client import Lab

from .. import microvm
from ..comparison import Comparison, interleave
from ..hosts import Hosts

MEMORY_MIB = 512
COMMANDS = {
    "alcove": ["alcove", "run", "--rm", "--cold", "-m", f"{MEMORY_MIB}m", "busybox", "echo", "hi"],
    "kvm": microvm.command(MEMORY_MIB, "echo", "hi"),
}


def time_start(lab: Lab, command: list[str]) -> list[float]:
    return [float(word) for word in lab.check("stopwatch", "hi", *command).text.split()]


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if "kvm" in hosts:
        microvm.prepare(hosts["kvm"])
    runs = interleave({name: functools.partial(time_start, lab, COMMANDS[name])
                       for name, lab in hosts.items()}, rounds)
    return [Comparison(f"cold start to {moment}", "ms",
                       {name: [run[column] for run in runs[name]] for name in runs})
            for column, moment in enumerate(["first output", "exit"])]
