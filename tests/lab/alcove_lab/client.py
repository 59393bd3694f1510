"""A lab as tests and benchmarks see it."""
import os
import subprocess
from pathlib import Path
from typing import Any

from . import channel
from .channel import Result
from .errors import LabError
from .host import TIMEOUT, Host
from .state import State

SLOWDOWN = 8


class Lab(Host):
    """Commands run in dom0. Time-outs are given for QEMU, and stretched on slower machines."""

    def __init__(self, build: Path, folder: Path) -> None:
        super().__init__(build)
        self.state = State(folder)
        self._program = self.build / "bin/alcove-lab"
        self._environment = {**os.environ, "ALCOVE_LAB": str(self.state.folder)}

    def cli(self, *arguments: str | Path, stdin: bytes = b"") -> Result:
        """Runs alcove-lab itself, whose "up" has a time-out of its own."""
        done = subprocess.run([self._program, *arguments], env=self._environment, input=stdin,
                              capture_output=True, timeout=3600)
        return Result(done.returncode, done.stdout, done.stderr)

    def up(self, *flags: str) -> None:
        self._manage("up", *flags)

    def reboot(self, *flags: str) -> None:
        self._manage("reboot", *flags)

    def down(self) -> None:
        self._manage("down")

    def run(self, *command: str, stdin: bytes = b"", timeout: float = TIMEOUT) -> Result:
        return channel.capture(self.state, command, stdin, self._stretch(timeout))

    def popen(self, *command: str, terminal: bool = False,
              **options: Any) -> "subprocess.Popen[bytes]":
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        flags = ["-t"] if terminal else []
        return subprocess.Popen([self._program, "exec", *flags, "--", *command],
                                env=self._environment, **{**pipes, **options})

    def log(self) -> str:
        return self.state.read_serial_log()

    def _stretch(self, timeout: float) -> float:
        return timeout * (SLOWDOWN if self.state.running_instance().machine.is_slow else 1)

    def _manage(self, *arguments: str) -> None:
        result = self.cli(*arguments)
        if result.code != 0:
            raise LabError(result.stderr.decode(errors="replace").strip())
