"""A shell that stays up in a sandbox, so that every kind of sandbox is driven alike."""
import contextlib
import os
import re
import select
import subprocess
import time
from collections.abc import Iterator

from alcove_lab.errors import LabError
from alcove_lab.host import Host

ENDING = re.compile(rb"@@(\d+)@@\r?\n")
TIMEOUT = 1200


class Shell:
    """Its process runs "sh", and has printed an ending once that is ready for commands."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._await_ending("the sandbox's start")

    def run(self, command: str) -> str:
        """Returns what the command printed. It must succeed."""
        assert self._process.stdin
        self._process.stdin.write(f"({command}) </dev/null 2>&1; echo @@$?@@\n".encode())
        self._process.stdin.flush()
        return self._await_ending(command)

    def _await_ending(self, what: str) -> str:
        assert self._process.stdout
        output, deadline = b"", time.monotonic() + TIMEOUT
        while not (ending := ENDING.search(output)):
            if not select.select([self._process.stdout], [], [],
                                 max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError(f"{what} did not finish in {TIMEOUT} s")
            if not (more := os.read(self._process.stdout.fileno(), 65536)):
                raise LabError(f"the sandbox ended during {what}: {output!r}")
            output += more
        text = output[:ending.start()].decode(errors="replace").replace("\r", "")
        if ending[1] != b"0":
            raise LabError(f"{what} exited with {int(ending[1])}: {text}")
        return text


@contextlib.contextmanager
def opened(host: Host, *command: str) -> Iterator[Shell]:
    """The sandbox must end when its shell does."""
    with host.popen(*command, stderr=subprocess.STDOUT) as process:
        try:
            yield Shell(process)
            process.communicate(b"exit\n", timeout=TIMEOUT)
        finally:
            process.kill()
