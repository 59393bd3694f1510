#!/usr/bin/python3 -IS
"""Usage: stopwatch LINE COMMAND...

Runs in dom0, so that the lab's own delays do not count. Prints the milliseconds from the launch
to the command's first output, and to its exit. That output must be LINE and nothing else.
"""
import os
import sys
import time


def main(expected: str, *command: str) -> None:
    reader, writer = os.pipe()
    launched = time.monotonic()
    pid = os.posix_spawnp(command[0], command, os.environ,
                          file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)])
    os.close(writer)
    output = os.read(reader, 4096)
    spoke = time.monotonic()
    while more := os.read(reader, 4096):
        output += more
    _, status = os.waitpid(pid, 0)
    exited = time.monotonic()
    if status != 0 or output.rstrip(b"\r\n") != expected.encode():
        sys.exit(f"{command[0]} ended with wait status {status}, and printed {output!r}")
    print((spoke - launched) * 1000, (exited - launched) * 1000)


if __name__ == "__main__":
    main(*sys.argv[1:])
