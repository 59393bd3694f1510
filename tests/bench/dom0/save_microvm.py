"""Usage: save_microvm VERB FILE QEMU_COMMAND...

Runs in dom0. Boots the guest, and waits until it has printed a line. Then "devices" saves its state
without its memory. "copy" takes lines: for each it saves all of the guest, restores that in a
second QEMU, has the copy answer a line, and prints how many milliseconds the two halves took.
"""
import contextlib
import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

UNLIMITED = 1 << 40


class Guest:
    def __init__(self, qemu: "subprocess.Popen[bytes]", monitor: socket.socket) -> None:
        assert qemu.stdin and qemu.stdout
        self.input, self.output, self.monitor = qemu.stdin, qemu.stdout, monitor.makefile("rw")
        self.ask("qmp_capabilities")

    def ask(self, verb: str, **arguments: Any) -> Any:
        print(json.dumps({"execute": verb, "arguments": arguments}), file=self.monitor, flush=True)
        lines = map(json.loads, self.monitor)
        return next(line for line in lines if {"return", "error"} & set(line))["return"]

    def enable(self, capability: str) -> None:
        self.ask("migrate-set-capabilities",
                 capabilities=[{"capability": capability, "state": True}])

    def migrate(self, verb: str, command: str) -> None:
        self.ask(verb, uri=f"exec:{command}")
        while (status := self.ask("query-migrate").get("status")) != "completed":
            assert status != "failed"
            time.sleep(0.005)


@contextlib.contextmanager
def launched(*command: str) -> Iterator[Guest]:
    ours, theirs = socket.socketpair()
    with ours, subprocess.Popen([*command, "-chardev", f"socket,id=qmp,fd={theirs.fileno()}",
                                 "-mon", "chardev=qmp,mode=control"], pass_fds=[theirs.fileno()],
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as qemu:
        try:
            theirs.close()
            yield Guest(qemu, ours)
        finally:
            qemu.terminate()


def time_copy(guest: Guest, path: str, *command: str) -> None:
    began = time.monotonic()
    guest.ask("stop")
    guest.migrate("migrate", f"cat > {path}")
    guest.ask("cont")
    saved = time.monotonic()
    with launched(*command, "-incoming", "defer") as copy:
        copy.migrate("migrate-incoming", f"cat {path}")
        copy.ask("cont")
        copy.input.write(b"\n")
        assert copy.output.readline().startswith(b"hi")
        print((saved - began) * 1000, (time.monotonic() - saved) * 1000, flush=True)


def main(verb: str, path: str, *command: str) -> None:
    with launched(*command) as guest:
        assert guest.output.readline().startswith(b"ready")
        if verb == "devices":
            guest.enable("x-ignore-shared")
            guest.migrate("migrate", f"cat > {path}")
            return
        guest.ask("migrate-set-parameters", **{"max-bandwidth": UNLIMITED})
        for _ in sys.stdin:
            time_copy(guest, path, *command)


if __name__ == "__main__":
    main(*sys.argv[1:])
