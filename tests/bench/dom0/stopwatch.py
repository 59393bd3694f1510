#!/usr/bin/python3 -IS
"""Usage: stopwatch TIMES LINE COMMAND...

Runs in dom0, so that the lab's own delays do not count. Runs the command TIMES times, and
prints the milliseconds from its last launch to its first output, and to its exit. That output must
be LINE and nothing else. Its input is one empty line.
"""
import os
import sys
import time


def run(expected: str, *command: str) -> tuple[float, float]:
    input_, feeder = os.pipe()
    os.write(feeder, b"\n")
    reader, writer = os.pipe()
    launched = time.monotonic()
    pid = os.posix_spawnp(command[0], command, os.environ,
                          file_actions=[(os.POSIX_SPAWN_DUP2, input_, 0),
                                        (os.POSIX_SPAWN_DUP2, writer, 1)])
    os.close(writer)
    output = os.read(reader, 4096)
    spoke = time.monotonic()
    while more := os.read(reader, 4096):
        output += more
    _, status = os.waitpid(pid, 0)
    exited = time.monotonic()
    if status != 0 or output.rstrip(b"\r\n") != expected.encode():
        sys.exit(f"{command[0]} ended with wait status {status}, and printed {output!r}")
    return (spoke - launched) * 1000, (exited - launched) * 1000


if __name__ == "__main__":
    print(*[run(*sys.argv[2:]) for _ in range(int(sys.argv[1]))][-1])
