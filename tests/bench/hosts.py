"""The two emulated hosts: the same machine and dom0, with and without the hypervisor."""
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from alcove_lab.client import Lab

FLAGS: dict[str, list[str]] = {
    "alcove": [],
    "kvm": ["--plain", "--with", "qemu-system-x86"],
}
STOPWATCH = Path(__file__).parent / "dom0/stopwatch.py"

Hosts = dict[str, Lab]


@contextlib.contextmanager
def booted(build: Path, names: list[str]) -> Iterator[Hosts]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hosts = {name: Lab(build, folder / name) for name in names}
        for name, lab in hosts.items():
            stack.callback(lab.down)
            lab.up(*FLAGS[name])
            lab.write("/usr/local/bin/stopwatch", STOPWATCH.read_bytes(), 0o755)
        yield hosts
