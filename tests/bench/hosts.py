"""The hosts: two labs with the same CPUs and dom0, one without the hypervisor; or this machine."""
import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from alcove_lab import engines, images, remote, tools
from alcove_lab.client import Lab
from alcove_lab.errors import LabError
from alcove_lab.host import Host

from . import this_host

FLAGS: dict[str, list[str]] = {
    "alcove": ["--memory", "16G", "--hypervisor-args", "dom0_mem=4G",
               "--with", f"{engines.packages()},{remote.PACKAGE}",
               "--emulator-args=-device intel-iommu"],
    "peers": ["--memory", "4G", "--plain",
              "--with", "qemu-system-x86,containerd,crun,docker.io,iptables,mount,runc,runsc"],
}
SETTINGS = "/etc/alcove/config.json"
# On a real host, the benchmarks change nothing but this folder and what is named with this prefix.
WORK = "/var/tmp/alcove-bench"
PREFIX = "alcove-bench-"
BUSYBOX = f"{PREFIX}busybox"
STOPWATCH = Path(__file__).parent / "dom0/stopwatch.py"


class Hosts(dict[str, Host]):
    """Those that were asked for, by name; there may be none."""

    def __init__(self, build: Path, hosts: dict[str, Host]) -> None:
        super().__init__(hosts)
        self.build = build

    def labs(self) -> dict[str, Lab]:
        """For a benchmark that changes a host's settings, addresses or services."""
        labs = {name: host for name, host in self.items() if isinstance(host, Lab)}
        if len(labs) < len(self):
            tools.announce("skipping this one, which would reconfigure the host")
        return labs

    def for_containers(self) -> Host | None:
        """Plain Linux if there is one, or else dom0."""
        return self.get("peers") or next((host for host in self.values()
                                          if not isinstance(host, Lab)), None)


class Timing(NamedTuple):
    """Milliseconds from a command's launch."""
    output: float
    exit: float


def time_command(host: Host, line: str, *command: str, times: int = 1) -> Timing:
    """The last of some runs in a row. Each is offered an empty line, and must print that line."""
    answer = host.check(f"{WORK}/stopwatch", str(times), line, *command).text
    return Timing(*map(float, answer.split()))


def has_program(host: Host, program: str) -> bool:
    if is_missing := host.run("sh", "-c", f"command -v {program}").code != 0:
        tools.announce(f"leaving out {program}, which is not installed")
    return not is_missing


def read_counters(host: Host) -> dict[str, int]:
    return dict(json.loads(host.check("alcove", "host", "info", "--json").stdout)["counters"])


def read_settings(lab: Lab) -> dict[str, object]:
    return dict(json.loads(lab.sh(f"cat {SETTINGS}")))


def restart_with(lab: Lab, settings: dict[str, object]) -> None:
    lab.write(SETTINGS, json.dumps(settings).encode())
    lab.sh("alcove-lab-agent kill; alcove-lab-agent start; alcove host info")


def own_zones(host: Host) -> list[str]:
    zones = json.loads(host.check("alcove", "ps", "-a", "--json").stdout)
    return [zone["name"] for zone in zones if zone["name"].startswith(PREFIX)]


def add_idle_zones(host: Host, count: int) -> None:
    first = len(own_zones(host))
    host.sh(f"seq {first} {first + count - 1} | "
            f"xargs -P2 -I{{}} alcove run -d --name {PREFIX}{{}} {BUSYBOX} sleep 1000000",
            timeout=60 * count)


def remove_own_zones(host: Host) -> None:
    if names := own_zones(host):
        host.check("alcove", "rm", "-f", *names, timeout=120 + 10 * len(names))


@contextlib.contextmanager
def loaded_image(host: Host, name: str, archive: bytes) -> Iterator[None]:
    host.check("alcove", "image", "load", "-t", name, stdin=archive, timeout=900)
    try:
        yield
    finally:
        remove_own_zones(host)
        host.check("alcove", "image", "rm", name)


@contextlib.contextmanager
def furnished(hosts: Hosts) -> Iterator[Hosts]:
    with contextlib.ExitStack() as stack:
        for name, host in hosts.items():
            # It fails if another run has the folder, or anybody else.
            host.check("mkdir", WORK)
            stack.callback(host.check, "rm", "-rf", "--one-file-system", WORK, timeout=600)
            host.write(f"{WORK}/stopwatch", STOPWATCH.read_bytes(), 0o755)
            if name == "alcove":
                stack.enter_context(loaded_image(host, BUSYBOX, images.busybox().read_bytes()))
        yield hosts


@contextlib.contextmanager
def booted(build: Path, names: list[str]) -> Iterator[Hosts]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        labs = {name: Lab(build, folder / name) for name in names}
        for name, lab in labs.items():
            stack.callback(lab.down)
            lab.up(*FLAGS[name])
        yield stack.enter_context(furnished(Hosts(build, dict(labs))))


def here(build: Path) -> contextlib.AbstractContextManager[Hosts]:
    if os.geteuid():
        raise LabError("measuring this machine needs root; --labs measures emulated ones")
    name = "alcove" if this_host.runs_alcove() else "peers"
    return furnished(Hosts(build, {name: this_host.ThisHost(build)}))


def earn_template(host: Host, *command: str) -> None:
    """After three starts, an image has a template of its own. "host info" waits for that."""
    for _ in range(3):
        host.check(*command)
    host.check("alcove", "host", "info")
