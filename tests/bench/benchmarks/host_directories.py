"""Work in a host directory, against runc's bind mount and a KVM microVM's virtiofsd.

BENCH_ROWS is a pattern for the titles of the rows to run, and BENCH_FILES sizes the trees.
"""
import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from alcove_lab import file_server
from alcove_lab.host import Host

from .. import sandboxes, shell, workloads
from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import PREFIX, Hosts, time_command
from ..sandboxes import Sandbox
from ..shell import Shell
from ..workloads import Row
from .running import FILES, compare, is_wanted, prepare, start

FILES_PER_FOLDER = {"few": 200, "many": 10}
SCALE = 10
# Each takes many seconds under emulation.
SLOW_ROUNDS = 6
FRESH_ZONE = f"{PREFIX}fresh"
TIME_SAVE = (Path(__file__).parents[1] / "dom0/time_save.py").read_text()
UNPACK = Row("unpacking 760 headers",
             "cd $(mktemp -dp /host); /bench/micro once tar -xf /host/headers.tar")
BUILD = workloads.BUILD._replace(
    command=workloads.BUILD.command.replace("/work", "/host/built").replace("/bench/source",
                                                                            "/host/source"))


def time_status(inside: Shell, tree: str, measure: str = "once") -> float:
    command = f"/bench/micro {measure} git -C /host/{tree} --no-optional-locks status -s"
    work = workloads.read_own(inside.run(command))
    return work.seconds * 1000 / work.operations


@contextlib.contextmanager
def fresh_zone(host: Host, memory_mib: int = 1024) -> Iterator[Shell]:
    """It has run git, but has seen nothing of the large trees."""
    with shell.opened(host, "alcove", "run", "--rm", "-i", "--name", FRESH_ZONE, "--cpus", "2",
                      "-m", f"{memory_mib}m", "-v", f"{sandboxes.REPOSITORY}:/host",
                      sandboxes.IMAGE, "/bench/shell") as inside:
        time_status(inside, "tiny")
        yield inside


def time_cold_status(host: Host, tree: str) -> float:
    with fresh_zone(host) as inside:
        return time_status(inside, tree)


def count_requests(host: Host, zone: str, work: Callable[[], object]) -> float:
    before = file_server.count_requests(host, zone)
    work()
    return file_server.count_requests(host, zone) - before


def make_tree(shells: dict[str, Shell], tree: str, files: int, files_per_folder: int) -> None:
    def make(outside: Shell) -> None:
        sandboxes.make_repository(outside, files, f"/host/{tree}", files_per_folder)

    with ThreadPoolExecutor() as pool:
        list(pool.map(make, shells.values()))


def race_git(hosts: Hosts, contenders: dict[str, Sandbox], tree: str,
             rounds: int) -> Iterator[Comparison]:
    """The host's own cache is warm in both rows. KVM would take a minute for each run."""
    # For a minute after the host wrote it, the index is read anew at each open.
    for host_of_tree in hosts.values():
        host_of_tree.wait_for(f"find {sandboxes.REPOSITORY}/{tree}/.git/index -cmin +1 | grep .")
    warm = {name: functools.partial(time_status, each.inside, tree, "command")
            for name, each in contenders.items() if name != "kvm"}
    yield Comparison(f"warm git status, {tree} folders", "ms", interleave(warm, rounds))
    if not (host := hosts.get("alcove")):
        return
    cold = {**warm, SUBJECT: functools.partial(time_cold_status, host, tree)}
    yield Comparison(f"cold git status, {tree} folders", "ms",
                     interleave(cold, min(rounds, SLOW_ROUNDS), warm_up=0))
    with fresh_zone(host) as inside:
        status = functools.partial(time_status, inside, tree)
        counts = {name: [count_requests(host, FRESH_ZONE, status)]
                  for name in ("first", "second", "third")}
    yield Comparison(f"requests, {tree} folders", "", counts, subject=None)


def race_save(host: Host, rounds: int) -> Comparison:
    def time_save() -> float:
        return float(host.check("python3", "-Sc", TIME_SAVE, f"{sandboxes.REPOSITORY}/built/saved",
                                "alcove", "exec", sandboxes.IMAGE, "/bench/micro", "watch",
                                "/host/built").text)

    def time_exec() -> float:
        return time_command(host, "hi", "alcove", "exec", sandboxes.IMAGE, "echo", "hi").exit

    return Comparison("a save to its inotify event", "ms",
                      interleave({SUBJECT: time_save, "an exec": time_exec}, rounds))


def race_scale(host: Host, outside: Shell) -> Iterator[Comparison]:
    """Each file's share of the time should not grow with the tree."""
    sizes = {f"{files:,} files": files for files in (FILES, SCALE * FILES)}
    times: dict[str, dict[str, list[float]]] = {"cold": {}, "warm": {}}
    memory = {}
    for name, files in sizes.items():
        make_tree({"alcove": outside}, str(files), files, FILES_PER_FOLDER["few"])
        with fresh_zone(host) as inside:
            first, _, *later = (time_status(inside, str(files)) * 1000 / files for _ in range(5))
            times["cold"][name], times["warm"][name] = [first], later
            status = host.sh(f"cat /proc/{file_server.find_pid(host, FRESH_ZONE)}/status")
            memory[name] = [int(workloads.find(r"RssAnon:\s+(\d+)", status)[0]) / 1024]
    for kind, samples in times.items():
        yield Comparison(f"{kind} git status, a file", "us", samples, subject=list(sizes)[-1])
    yield Comparison("the server's memory", "MiB", memory, subject=None)


def measure(hosts: Hosts, rounds: int) -> Iterator[Comparison]:
    if not hosts:
        return
    with contextlib.ExitStack() as stack:
        shells = prepare(stack, hosts)
        make_tree(shells, "tiny", 1, 1)
        for outside in shells.values():
            outside.run("cd /host; mkdir -p built; cp -r /bench/source .; "
                        "tar -cf headers.tar -C /usr/include linux")
        contenders = start(stack, hosts, shells, memory_mib=1024)
        for tree, files_per_folder in FILES_PER_FOLDER.items():
            if is_wanted(f"git status, {tree} folders"):
                make_tree(shells, tree, FILES, files_per_folder)
                yield from race_git(hosts, contenders, tree, rounds)
        for row in UNPACK, BUILD:
            if is_wanted(row.title):
                yield compare(row, contenders, min(rounds, SLOW_ROUNDS))
        if "alcove" in hosts and is_wanted("a save to its inotify event"):
            yield race_save(hosts["alcove"], rounds)
        if "alcove" in hosts and is_wanted("scale"):
            yield from race_scale(hosts["alcove"], shells["alcove"])
