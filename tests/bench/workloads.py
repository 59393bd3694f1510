"""The programs that run in each sandbox: their image, their commands and how to read them."""
import io
import json
import re
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from alcove_lab import images
from alcove_lab.errors import LabError

PACKAGES = ["busybox", "fio", "gcc", "git", "libc6-dev", "make", "nginx-light", "redis-server",
            "sysbench", "wrk"]
# Loading the image takes long under emulation, and no workload reads these.
UNUSED = re.compile(r"\./(var/(cache|lib)/|usr/share/(?!git-core)|usr/lib/(python|git-core/|apt/)"
                    r"|.*/(perl|gconv/|lto1|lib\w+san[._])|.*lto-dump)")
HERE = Path(__file__).parent
SOURCES = [HERE / "programs/micro.c", HERE / "programs/traffic.c", HERE / "programs/measure.h"]
HEADERS = [HERE.parents[1] / "dom0-agent/base" / name for name in ("array.h", "clock.h")]


class Work(NamedTuple):
    operations: float
    seconds: float


def find(pattern: str, output: str) -> tuple[str, ...]:
    if not (found := re.search(pattern, output, re.MULTILINE | re.DOTALL)):
        raise LabError(f"cannot find {pattern} in a workload's output: {output}")
    return found.groups()


def read_own(output: str) -> Work:
    return Work(*map(float, find(r"^(\d+) (\d+\.\d+)$", output)))


def read_sysbench(output: str) -> Work:
    seconds, events = find(r"total time: +([\d.]+)s\s+total number of events: +(\d+)", output)
    return Work(float(events), float(seconds))


def read_fio(output: str) -> Work:
    job = json.loads(output[output.index("{"):])["jobs"][0]
    return Work(job["read"]["total_ios"] + job["write"]["total_ios"], job["read"]["runtime"] / 1000)


def read_wrk(output: str) -> Work:
    if re.search("Socket errors|Non-2xx", output):
        raise LabError(f"some requests failed: {output}")
    count, rate = map(float, find(r"(\d+) requests in.*Requests/sec: +([\d.]+)", output))
    return Work(count, count / rate)


def read_redis(output: str) -> Work:
    return Work(*map(float, find(r"(\d+) requests completed in ([\d.]+) seconds", output)))


class Row(NamedTuple):
    title: str
    command: str
    read: Callable[[str], Work] = read_own
    # If not None, the command is a client on the host, of the sandbox's server with this number.
    server: int | None = None


FIO = ("fio --name=job --filename=/work/fio --size=32m --direct=1 --time_based --runtime=700ms "
       "--output-format=json --disk_util=0 --clocksource=clock_gettime")
CPU = Row("CPU, an event", "sysbench cpu --time=1 run", read_sysbench)
FORK = Row("fork and exec", "/bench/micro command /bin/true")
BUILD = Row("a small C build",
            "/bench/micro command make -sBj2 -C /work VPATH=/bench/source micro.o traffic.o "
            "'CFLAGS=-O1 -D_GNU_SOURCE -I/bench/source'")
GIT = Row("git status, host directory",
          "/bench/micro command git -C /host --no-optional-locks status -s")
ROWS = [
    CPU,
    Row("memory, a MiB", "sysbench memory --time=1 --memory-block-size=1M run", read_sysbench),
    Row("system call", "/bench/micro calls"),
    FORK,
    Row("first touch of a page", "/bench/micro faults"),
    Row("wake-up of another CPU", "/bench/micro wake-ups"),
    Row("a 1 ms sleep's overrun", "/bench/micro sleeps"),
    Row("disk, sequential MiB", f"{FIO} --rw=rw --bs=1m", read_fio),
    Row("disk, random 4 KiB", f"{FIO} --rw=randrw --bs=4k", read_fio),
    Row("TCP, a MiB in", "/bench/traffic 127.0.0.1 {port} up", server=0),
    Row("TCP, a MiB out", "/bench/traffic 127.0.0.1 {port} down", server=0),
    Row("TCP, a request", "/bench/traffic 127.0.0.1 {port} requests", server=0),
    # QEMU listens with a backlog of one, so a third client would wait a second for its turn.
    Row("nginx, a request", "wrk -t1 -c2 -d1s http://127.0.0.1:{port}/", read_wrk, server=1),
    Row("Redis, a request", "redis-benchmark -p {port} -t set -c 2 -n 500", read_redis, server=2),
    BUILD,
    GIT,
]
# It explains the CPU's row, and so stays out of their mean.
GAPS = Row("interruptions, a second", "/bench/micro gaps")
SERVERS = 3


def layer(build: Path) -> bytes:
    """A Debian with those programs, and ours in /bench."""
    files = {**{f"bench/{path.name}": path
                for path in [*(HERE / "guest").iterdir(), *(build / "bench").iterdir()]},
             **{f"bench/source/{path.name}": path for path in SOURCES},
             **{f"bench/source/base/{path.name}": path for path in HEADERS}}
    debian, result = io.BytesIO(images.only_layer(images.debian_with(*PACKAGES))), io.BytesIO()
    with tarfile.open(fileobj=debian) as whole, tarfile.open(fileobj=result, mode="w") as pruned:
        for entry in whole:
            if not UNUSED.match(entry.name) and not UNUSED.match(entry.linkname):
                pruned.addfile(entry, whole.extractfile(entry) if entry.isfile() else None)
        for name in "bench", "bench/source", "bench/source/base", "host", "work":
            images.add_entry(pruned, name, type=tarfile.DIRTYPE, mode=0o755)
        for name, path in files.items():
            images.add_entry(pruned, name, path.read_bytes(), mode=0o755)
    return result.getvalue()
