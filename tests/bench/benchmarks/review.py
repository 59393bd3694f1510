"""Review mounts, against a plain mount and the zone's own disk. BENCH_FILES sizes the tree."""
import contextlib
import functools
from collections.abc import Iterator

from alcove_lab.host import Host

from .. import sandboxes, shell, workloads
from ..comparison import Comparison, interleave
from ..hosts import BUSYBOX, PREFIX, Hosts, time_command
from ..shell import Shell
from .host_directories import FILES_PER_FOLDER, SLOW_ROUNDS, UNPACK, time_status
from .running import FILES, prepare

MIN_STARTS = 30
FEW_CHANGES, MANY_CHANGES = 10, 1000


def race_starts(host: Host, rounds: int) -> Comparison:
    def time_start(option: str) -> float:
        return time_command(host, "hi", "alcove", "run", "--rm", "-v",
                            f"{sandboxes.REPOSITORY}/large:/src{option}", BUSYBOX, "echo",
                            "hi").output

    starts = {"review": functools.partial(time_start, ":review"),
              "plain": functools.partial(time_start, "")}
    return Comparison("a start", "ms", interleave(starts, max(rounds, MIN_STARTS)),
                      subject="review")


@contextlib.contextmanager
def reviewer(host: Host, name: str, tree: str) -> Iterator[Shell]:
    source = sandboxes.REPOSITORY
    with shell.opened(host, "alcove", "run", "-i", "--name", PREFIX + name, "--cpus", "2", "-m",
                      "1g", "-v", f"{source}/{tree}:/host/review:review",
                      "-v", f"{source}/{tree}:/host/plain:ro",
                      sandboxes.IMAGE, "/bench/shell") as inside:
        yield inside
    host.check("alcove", "rm", "-f", PREFIX + name)


def race_work(host: Host, rounds: int) -> Iterator[Comparison]:
    """The build reads its sources from the place that it writes to."""
    with reviewer(host, "builder", "large") as inside:
        def time_in(command: str, folder: str) -> float:
            work = workloads.read_own(inside.run(command.replace("HERE", folder)))
            return work.seconds * 1000 / work.operations

        status = {name: functools.partial(time_status, inside, name, "command")
                  for name in ("review", "plain")}
        yield Comparison("warm git status", "ms", interleave(status, rounds), subject="review")
        inside.run("cp -r /bench/source /work; tar -cf /tmp/headers.tar -C /usr/include linux")
        build = workloads.BUILD.command.replace("/work", "HERE").replace("/bench/source",
                                                                         "HERE/source")
        unpack = UNPACK.command.replace("/host/", "/tmp/").replace("/host", "HERE")
        for title, command in (workloads.BUILD.title, build), (UNPACK.title, unpack):
            places = {"review": functools.partial(time_in, command, "/host/review"),
                      "own disk": functools.partial(time_in, command, "/work")}
            yield Comparison(title, "ms", interleave(places, rounds), subject="review")


def race_changes(host: Host, rounds: int) -> Comparison:
    def time_changes(name: str, count: int) -> float:
        return time_command(host, str(count), "sh", "-c",
                            f"alcove changes {PREFIX}{name} | wc -l").exit

    cases = {f"{FEW_CHANGES} in {FILES:,} files": ("large", FEW_CHANGES),
             f"{FEW_CHANGES} in 10 files": ("small", FEW_CHANGES),
             f"{MANY_CHANGES:,} in {FILES:,} files": ("large", MANY_CHANGES)}
    with contextlib.ExitStack() as stack:
        tasks = {}
        for number, (title, (tree, count)) in enumerate(cases.items()):
            inside = stack.enter_context(reviewer(host, f"changer{number}", tree))
            inside.run(f"cd /host/review; for n in $(seq {count // 10}); do "
                       "for m in $(seq 10); do echo new >$n/$m; done; done")
            tasks[title] = functools.partial(time_changes, f"changer{number}", count)
        samples = interleave(tasks, min(rounds, SLOW_ROUNDS))
    return Comparison("alcove changes", "ms", samples, subject=next(iter(cases)))


def measure(hosts: Hosts, rounds: int) -> Iterator[Comparison]:
    if not (host := hosts.get("alcove")):
        return
    with contextlib.ExitStack() as stack:
        outside = prepare(stack, Hosts(hosts.build, {"alcove": host}))["alcove"]
        sandboxes.make_repository(outside, FILES, "/host/large", FILES_PER_FOLDER["few"])
        sandboxes.make_repository(outside, 10, "/host/small", 10)
        outside.run("cp -r /bench/source /host/large")
        yield race_starts(host, rounds)
        yield from race_work(host, rounds)
        yield race_changes(host, rounds)
