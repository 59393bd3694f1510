"""A machine on which commands run as root: a lab's dom0, or the one that a benchmark runs on."""
import abc
import subprocess
import time
from pathlib import Path
from typing import Any

from .channel import Result, put_command

TIMEOUT = 120


class Host(abc.ABC):
    """Every wait has a time-out."""

    def __init__(self, build: Path) -> None:
        self.build = build.absolute()

    @abc.abstractmethod
    def run(self, *command: str, stdin: bytes = b"", timeout: float = TIMEOUT) -> Result:
        """Runs a command, and returns its code, stdout and stderr."""

    @abc.abstractmethod
    def popen(self, *command: str, **options: Any) -> "subprocess.Popen[bytes]":
        """Streams are pipes unless options say otherwise. Killing it kills the command."""

    def check(self, *command: str, stdin: bytes = b"", timeout: float = TIMEOUT) -> Result:
        """Like run(), but any exit code other than 0 raises LabError."""
        return self.run(*command, stdin=stdin, timeout=timeout).checked(command)

    def sh(self, script: str, stdin: bytes = b"", timeout: float = TIMEOUT) -> str:
        """Runs a bash script that must succeed, and returns stdout without its last newline."""
        return self.check("bash", "-euo", "pipefail", "-c", script, stdin=stdin,
                          timeout=timeout).text

    def put(self, source: Path, path: str) -> None:
        self.write(path, source.read_bytes(), source.stat().st_mode & 0o777)

    def write(self, path: str, data: bytes, mode: int = 0o644) -> None:
        self.check(*put_command(path, mode), stdin=data)

    def wait_for(self, script: str, timeout: float = TIMEOUT) -> None:
        """Waits until a bash script succeeds."""
        deadline = time.monotonic() + self._stretch(timeout)
        while self.run("bash", "-c", script, timeout=timeout).code != 0:
            if time.monotonic() > deadline:
                raise TimeoutError(f"'{script}' never succeeded")
            time.sleep(0.1)

    def _stretch(self, timeout: float) -> float:
        return timeout
