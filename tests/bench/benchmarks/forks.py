"""Forks and snapshots, each timed to the output of the first `exec` in the copy."""
import contextlib
import functools
from collections.abc import Callable, Iterator

from alcove_lab import images
from alcove_lab.errors import LabError
from alcove_lab.host import Host

from .. import microvm
from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import BUSYBOX, PREFIX, Hosts, own_zones, remove_own_zones, time_command

MEMORY_MIB = 512
IDLE = f"-m {MEMORY_MIB}m {BUSYBOX} sleep 1000000"
FILL = "yes | head -c 1048576 >/fill/0; for n in $(seq 255); do cp /fill/0 /fill/$n; done"
COPY, SNAPSHOT = f"{PREFIX}copy", f"{PREFIX}snapshot"
BROOD = 32
SLOW_ROUNDS = 6


def time_copies(host: Host, verb: str, operands: str, count: int = 1) -> float:
    """For each of them."""
    script = (f"for id in $(alcove {verb} --name {COPY} {operands}); do "
              f"alcove exec $id echo hi; done | sed -n {count}p")
    timing = time_command(host, "hi", "sh", "-c", script)
    host.check("alcove", "rm", "-f", *(name for name in own_zones(host) if name.startswith(COPY)),
               timeout=600)
    return timing.exit / count


def forker(host: Host, name: str, script: str = "true", *options: str) -> Callable[[], float]:
    host.sh(f"alcove run -d --name {PREFIX}{name} {' '.join(options)} {IDLE}")
    host.check("alcove", "exec", PREFIX + name, "sh", "-ec", script, timeout=1200)
    return functools.partial(time_copies, host, "fork", PREFIX + name)


def race_brood(host: Host, fork: Callable[[], float], rounds: int) -> Comparison:
    def after_another_has_ended() -> float:
        """So that it does not pay for the removal of all the others."""
        fork()
        return fork()

    brood = functools.partial(time_copies, host, "fork", f"-n {BROOD} {PREFIX}idle", BROOD)
    forks: dict[str, Callable[[], float]] = {"many": brood, "one": after_another_has_ended}
    return Comparison(f"each of {BROOD} forks", "ms", interleave(forks, rounds, warm_up=1),
                      subject="many")


def race_own(host: Host, rounds: int) -> Iterator[Comparison]:
    fork = forker(host, "idle")
    start = functools.partial(time_copies, host, "run -d", IDLE)
    yield Comparison("fork of an idle zone", "ms",
                     interleave({"fork": fork, "start": start}, rounds), subject="fork")
    yield race_brood(host, fork, min(rounds, SLOW_ROUNDS))
    laden = forker(host, "laden", "dd if=/dev/zero of=/file bs=4M count=512 oflag=direct; sync")
    host.check("sync", timeout=600)
    yield Comparison("fork with 2 GiB on its disk", "ms",
                     interleave({"2 GiB": laden, "none": fork}, rounds), subject="2 GiB")
    remove_own_zones(host)


@contextlib.contextmanager
def kvm_copier(host: Host) -> Iterator[Callable[[], list[float]]]:
    """Yields what times one save and one restore."""
    microvm.write_root_disk(host, images.busybox_layer())
    # The kernel would take an argument with "=" or "." in it for its own.
    script = (f"stty -echo; mount -t ramfs fill /tmp && {FILL.replace('/fill', '/tmp')} && "
              "echo ready; read line; echo hi; read line")
    with host.popen("python3", "-c", microvm.SAVE.read_text(), "copy", microvm.STATE,
                    *microvm.command(MEMORY_MIB, "sh", "-c", f'"{script}"'), bufsize=0) as copier:
        def copy() -> list[float]:
            assert copier.stdin and copier.stdout
            copier.stdin.write(b"\n")
            if not (line := copier.stdout.readline()):
                raise LabError(f"QEMU was not copied: {copier.communicate()[1].decode()}")
            return list(map(float, line.split()))

        yield copy


def race_kvm(hosts: Hosts, host: Host, rounds: int) -> Iterator[Comparison]:
    fork = forker(host, "full", FILL, "--tmpfs", "/fill:size=90%")
    host.check("alcove", "snapshot", "create", f"{PREFIX}full", SNAPSHOT, timeout=600)
    contenders = {SUBJECT: lambda: [fork(), time_copies(host, "snapshot restore", SNAPSHOT)]}
    with contextlib.ExitStack() as stack:
        stack.callback(host.check, "alcove", "snapshot", "rm", SNAPSHOT)
        if (peers := hosts.get("peers")) and microvm.load_kvm(peers):
            contenders["kvm"] = stack.enter_context(kvm_copier(peers))
        runs = interleave(contenders, min(rounds, SLOW_ROUNDS), warm_up=1)
    yield Comparison("fork with 256 MiB in use", "ms", {
        name: [run[0] if name == SUBJECT else sum(run) for run in runs[name]] for name in runs})
    yield Comparison("restore with 256 MiB in use", "ms",
                     {name: [run[1] for run in runs[name]] for name in runs})
    remove_own_zones(host)


def measure(hosts: Hosts, rounds: int) -> Iterator[Comparison]:
    if host := hosts.get("alcove"):
        yield from race_own(host, rounds)
        yield from race_kvm(hosts, host, rounds)
