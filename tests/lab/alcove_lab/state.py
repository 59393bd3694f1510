"""A lab's state folder, and the emulator process that it records."""
import contextlib
import json
import os
import select
import signal
from dataclasses import asdict, dataclass
from pathlib import Path

from .errors import LabError
from .machine import Machine

FORMAT_VERSION = 1
SERVER_PORT = 7000


@dataclass
class Instance:
    machine: Machine
    port: int
    pid: int
    start_time: str | None

    def is_running(self) -> bool:
        return self.start_time is not None and start_time_of(self.pid) == self.start_time

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(self.pid)) as process:
            if self.is_running():
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                select.select([process], [], [])


def start_time_of(pid: int) -> str | None:
    """Tells a live process from a later one with the same number."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


class State:
    """The emulator runs in this folder, and is given these files by their bare names."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.record = self.folder / "lab.json"
        self.token = self.folder / "token"
        self.disk = self.folder / "disk.img"
        self.boot_cd = self.folder / "boot.iso"
        self.serial_log = self.folder / "serial.log"
        self.emulator_log = self.folder / "emulator.log"
        self.monitor = self.folder / "monitor.sock"
        self.gdb = self.folder / "gdb.sock"
        self.bochs_files = [self.folder / name for name in
                            ("bochsrc", "bochs.commands", "bochs.slirp", "disk.img.lock")]

    @property
    def outer(self) -> "State":
        """Of the lab whose KVM runs this one, if there is such a lab."""
        return State(self.folder / "outer")

    def save(self, instance: Instance) -> None:
        draft = self.record.with_suffix(".new")
        draft.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(instance)}))
        draft.rename(self.record)

    def load(self) -> Instance | None:
        if not self.record.exists():
            return None
        record = json.loads(self.record.read_text())
        if record.pop("version") != FORMAT_VERSION:
            raise LabError(f"{self.record} is from another version of the lab: use its 'down'")
        return Instance(Machine(**record.pop("machine")), **record)

    def running_instance(self) -> Instance:
        instance = self.load()
        if not instance or not instance.is_running():
            raise LabError(f"no lab is running in {self.folder}: start one with 'alcove-lab up'")
        return instance

    def read_serial_log(self) -> str:
        if not self.serial_log.exists():
            return ""
        return self.serial_log.read_bytes().decode(errors="replace").replace("\r", "")

    def discard(self) -> None:
        """Leaves the logs, and any file that is not the lab's."""
        for path in (self.record, self.token, self.disk, self.boot_cd, self.monitor, self.gdb,
                     *self.bochs_files):
            path.unlink(missing_ok=True)
