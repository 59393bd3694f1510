"""A lab as tests and benchmarks see it."""
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from . import channel
from .channel import Result
from .errors import LabError
from .state import State

QEMU_TIMEOUT = 120
BOCHS_SLOWDOWN = 8


class Lab:
    """Every wait has a time-out. Time-outs are given for QEMU, and stretched on Bochs."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.state = State(folder)
        self.build = build.absolute()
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

    def run(self, *command: str, stdin: bytes = b"", timeout: float = QEMU_TIMEOUT) -> Result:
        """Runs a command in dom0, and returns its code, stdout and stderr."""
        return channel.capture(self.state, command, stdin, self._stretch(timeout))

    def check(self, *command: str, stdin: bytes = b"", timeout: float = QEMU_TIMEOUT) -> Result:
        """Like run(), but any exit code other than 0 raises LabError."""
        return channel.check(self.state, command, stdin, self._stretch(timeout))

    def sh(self, script: str, stdin: bytes = b"", timeout: float = QEMU_TIMEOUT) -> str:
        """Runs a bash script that must succeed, and returns stdout without its last newline."""
        return self.check("bash", "-euo", "pipefail", "-c", script, stdin=stdin,
                          timeout=timeout).text

    def popen(self, *command: str, terminal: bool = False,
              **options: Any) -> "subprocess.Popen[bytes]":
        """Streams are pipes unless options say otherwise. Killing it kills the command."""
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        flags = ["-t"] if terminal else []
        return subprocess.Popen([self._program, "exec", *flags, "--", *command],
                                env=self._environment, **{**pipes, **options})

    def put(self, source: Path, path: str) -> None:
        self.write(path, source.read_bytes(), source.stat().st_mode & 0o777)

    def write(self, path: str, data: bytes, mode: int = 0o644) -> None:
        channel.put(self.state, data, path, mode, self._stretch(QEMU_TIMEOUT))

    def wait_for(self, script: str, timeout: float = QEMU_TIMEOUT) -> None:
        """Waits until a bash script succeeds."""
        deadline = time.monotonic() + self._stretch(timeout)
        while self.run("bash", "-c", script, timeout=timeout).code != 0:
            if time.monotonic() > deadline:
                raise TimeoutError(f"'{script}' never succeeded")
            time.sleep(0.1)

    def log(self) -> str:
        return self.state.read_serial_log()

    def _stretch(self, timeout: float) -> float:
        return timeout * (BOCHS_SLOWDOWN if self.state.running_instance().machine.on_bochs else 1)

    def _manage(self, *arguments: str) -> None:
        result = self.cli(*arguments)
        if result.code != 0:
            raise LabError(result.stderr.decode(errors="replace").strip())
