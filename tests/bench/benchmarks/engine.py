"""`ctr run` and `docker run` with alcove-oci, against the same with runc on plain Linux."""
import functools
from collections.abc import Iterator

from alcove_lab import engines

from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import Hosts, time_command
from .start import WORKLOAD, compare

RUNTIMES = {"alcove": SUBJECT, "peers": "runc"}
PROGRAMS = {"alcove": "alcove-oci", "peers": "runc"}


def time_runs(hosts: Hosts, rounds: int, commands: dict[str, list[str]]) -> list[Comparison]:
    contenders = {
        RUNTIMES[host]: functools.partial(time_command, lab, "hi", *commands[host], *WORKLOAD)
        for host, lab in hosts.labs().items()}
    return compare(" ".join(commands["alcove"][:2]), interleave(contenders, rounds), SUBJECT)


def measure(hosts: Hosts, rounds: int) -> Iterator[Comparison]:
    labs = hosts.labs()
    for lab in labs.values():
        engines.start_containerd(lab)
    yield from time_runs(hosts, rounds, {
        host: ["ctr", "run", "--rm", "--runc-binary", program, engines.IMAGE, "timed"]
        for host, program in PROGRAMS.items()})
    for host, lab in labs.items():
        engines.start_docker(lab, default="alcove" if host == "alcove" else "runc")
    command = ["docker", "run", "--rm", engines.IMAGE]
    yield from time_runs(hosts, rounds, dict.fromkeys(PROGRAMS, command))
    for lab in labs.values():
        engines.stop_docker(lab)
        engines.stop_containerd(lab)
