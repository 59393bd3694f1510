"""Usage: save_microvm FILE QEMU_COMMAND...

Runs in dom0. Boots the guest, and saves its state once it has printed a line.
"""
import json
import socket
import subprocess
import sys
from typing import Any


def main(path: str, *command: str) -> None:
    ours, theirs = socket.socketpair()
    monitor = ours.makefile("rw")

    def ask(verb: str, **arguments: Any) -> Any:
        print(json.dumps({"execute": verb, "arguments": arguments}), file=monitor, flush=True)
        answer = next(line for line in map(json.loads, monitor) if {"return", "error"} & set(line))
        return answer["return"]

    with subprocess.Popen([*command, "-chardev", f"socket,id=qmp,fd={theirs.fileno()}",
                           "-mon", "chardev=qmp,mode=control"], pass_fds=[theirs.fileno()],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        try:
            theirs.close()
            assert qemu.stdout and qemu.stdout.readline().startswith(b"ready")
            ask("qmp_capabilities")
            ask("migrate-set-capabilities",
                capabilities=[{"capability": "x-ignore-shared", "state": True}])
            ask("migrate", uri=f"exec:cat > {path}")
            while (status := ask("query-migrate")["status"]) != "completed":
                assert status != "failed"
        finally:
            qemu.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
