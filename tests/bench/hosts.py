"""The two emulated hosts: the same CPUs and dom0, with and without the hypervisor."""
import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from alcove_lab import engines
from alcove_lab.client import Lab

FLAGS: dict[str, list[str]] = {
    "alcove": ["--memory", "16G", "--hypervisor-args", "dom0_mem=4G", "--with", engines.PACKAGES],
    "peers": ["--memory", "4G", "--plain", "--with", "qemu-system-x86,containerd,crun,runc,runsc"],
}
SETTINGS = "/etc/alcove/config.json"
STOPWATCH = Path(__file__).parent / "dom0/stopwatch.py"


class Hosts(dict[str, Lab]):
    """The labs that were asked for, by name; there may be none."""

    def __init__(self, build: Path, labs: dict[str, Lab]) -> None:
        super().__init__(labs)
        self.build = build


class Timing(NamedTuple):
    """Milliseconds from a command's launch."""
    output: float
    exit: float


def time_command(lab: Lab, line: str, *command: str, times: int = 1) -> Timing:
    """The last of some runs in a row. Each is offered an empty line, and must print that line."""
    return Timing(*map(float, lab.check("stopwatch", str(times), line, *command).text.split()))


def read_settings(lab: Lab) -> dict[str, object]:
    return dict(json.loads(lab.sh(f"cat {SETTINGS}")))


def restart_with(lab: Lab, settings: dict[str, object]) -> None:
    lab.write(SETTINGS, json.dumps(settings).encode())
    lab.sh("alcove-lab-agent kill; alcove-lab-agent start; alcove host info")


@contextlib.contextmanager
def booted(build: Path, names: list[str]) -> Iterator[Hosts]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hosts = Hosts(build, {name: Lab(build, folder / name) for name in names})
        for name, lab in hosts.items():
            stack.callback(lab.down)
            lab.up(*FLAGS[name])
            lab.write("/usr/local/bin/stopwatch", STOPWATCH.read_bytes(), 0o755)
        yield hosts
