"""The machine that the benchmarks run on, as a host to measure."""
import subprocess
from pathlib import Path
from typing import Any

from alcove_lab.channel import Result
from alcove_lab.host import TIMEOUT, Host


def runs_alcove() -> bool:
    return Path("/dev/alcove").exists()


class ThisHost(Host):
    def run(self, *command: str, stdin: bytes = b"", timeout: float = TIMEOUT) -> Result:
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)
        except subprocess.TimeoutExpired as error:
            raise TimeoutError(str(error)) from error
        return Result(done.returncode, done.stdout, done.stderr)

    def popen(self, *command: str, **options: Any) -> "subprocess.Popen[bytes]":
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, **{**pipes, **options})
