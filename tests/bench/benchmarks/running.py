"""The same programs in a zone, in a KVM microVM and under runc; and in dom0 against plain Linux.

BENCH_ROWS is a pattern for the titles of the rows to run. BENCH_FILES sizes the host directory.
"""
import contextlib
import functools
import os
import re
import statistics
from collections.abc import Iterator

from alcove_lab import images

from .. import microvm, sandboxes, workloads
from ..comparison import SUBJECT, Comparison, GeometricMean, Result, interleave
from ..hosts import Hosts, has_program, loaded_image
from ..sandboxes import Sandbox
from ..shell import Shell
from ..workloads import Row

# A run of it takes KVM a minute under emulation, and so needs neither warm-up nor many rounds.
GIT_ROUNDS = 3
FILES = int(os.environ.get("BENCH_FILES", "20000"))


def sample(row: Row, sandbox: Sandbox) -> tuple[float, float]:
    """Microseconds and exits, for each operation. The exits include the program's own start."""
    count_exits = sandbox.count_exits or int
    before = count_exits()
    if row.server is None:
        output = sandbox.inside.run(row.command)
    else:
        output = sandbox.outside.run(row.command.format(port=sandbox.first_port + row.server))
    work = row.read(output)
    return work.seconds * 1e6 / work.operations, (count_exits() - before) / work.operations


def compare(row: Row, contenders: dict[str, Sandbox], rounds: int) -> Comparison:
    tasks = {name: functools.partial(sample, row, each) for name, each in contenders.items()}
    runs = (interleave(tasks, min(rounds, GIT_ROUNDS), warm_up=0) if row is workloads.GIT
            else interleave(tasks, rounds))
    return Comparison(row.title, "us", {name: [time for time, _ in runs[name]] for name in runs},
                      exits={name: statistics.median(exits for _, exits in runs[name])
                             for name in runs if contenders[name].count_exits})


def prepare(stack: contextlib.ExitStack, hosts: Hosts) -> dict[str, Shell]:
    """Returns a shell in the image on each host."""
    layer = workloads.layer(hosts.build)
    shells = {}
    for name, host in hosts.items():
        stack.enter_context(sandboxes.mounted_root(host, layer))
        shells[name] = stack.enter_context(sandboxes.unconfined(host))
    if "alcove" in hosts:
        stack.enter_context(loaded_image(hosts["alcove"], sandboxes.IMAGE, images.of_layers(layer)))
    return shells


def start(stack: contextlib.ExitStack, hosts: Hosts, shells: dict[str, Shell],
          memory_mib: int) -> dict[str, Sandbox]:
    starts = {}
    for name, host in hosts.items():
        if name == "alcove":
            starts[SUBJECT] = sandboxes.zone(host, shells[name], memory_mib)
        elif microvm.load_kvm(host):
            starts["kvm"] = sandboxes.kvm(host, shells[name], memory_mib)
        if host is hosts.for_containers() and has_program(host, "runc"):
            starts["runc"] = sandboxes.runc(host, shells[name])
    return {name: stack.enter_context(each) for name, each in starts.items()}


def is_wanted(title: str) -> bool:
    return bool(re.search(os.environ.get("BENCH_ROWS", ""), title))


def race(hosts: Hosts, shells: dict[str, Shell], rounds: int) -> Iterator[Result]:
    rows = []
    with contextlib.ExitStack() as stack:
        # Each round of first touches keeps 16 MiB.
        contenders = start(stack, hosts, shells, memory_mib=max(1024, 512 + 16 * rounds))
        for row in (row for row in workloads.ROWS if is_wanted(row.title)):
            rows.append(compare(row, contenders, rounds))
            yield rows[-1]
        if rows:
            yield GeometricMean("geometric mean of those", rows)
        if is_wanted(workloads.GAPS.title):
            yield compare(workloads.GAPS, contenders, rounds)


def measure(hosts: Hosts, rounds: int) -> Iterator[Result]:
    if not hosts:
        return
    with contextlib.ExitStack() as stack:
        shells = prepare(stack, hosts)
        for outside in shells.values():
            sandboxes.make_repository(outside, FILES)
        yield from race(hosts, shells, rounds)
        bare = {name: Sandbox(each, each, 0) for name, each in shells.items()}
        for row in workloads.CPU, workloads.GAPS, workloads.FORK, workloads.BUILD:
            if is_wanted(title := f"dom0: {row.title}"):
                yield compare(row._replace(title=title), bare, rounds)
