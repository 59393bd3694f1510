"""Plays the command, the agent and init to alcove-review (dom0-agent/protocol/review.h)."""
import contextlib
import dataclasses
import fcntl
import json
import os
import socket
import stat
import struct
import subprocess
import threading

ACTIONS = ["find", "show", "apply", "discard"]
KEEP, SAME, DISCARD = range(3)
PIECE_BYTES = 65536
STDOUT, STDERR, EXIT = 1, 2, 3
UNKNOWN = 2**32 - 1
# A base that denies any conflict, which only a lying init would give.
NO_CONFLICT = (2**64 - 1, 0, UNKNOWN)
ABSENT = (0, 0, 0)
VERSION = struct.pack("<I", 1)
END = bytes(40)


def pieces(data):
    parts = [data[at:at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES)]
    return b"".join(struct.pack("<I", len(part)) + part for part in [*parts, b""])


def entry(path, mode, tail=b"", *, base=NO_CONFLICT, mount=0, reserved=0):
    path = os.fsencode(path)
    return struct.pack("<4I2Q2I", mount, mode, len(path), reserved, *base, 0) + path + tail


def file(path, data=b"new\n", mode=0o644, **more):
    return entry(path, stat.S_IFREG | mode, pieces(data), **more)


def link(path, target, **more):
    return entry(path, stat.S_IFLNK | 0o777, pieces(os.fsencode(target)), **more)


def folder(path, mode=0o755, **more):
    return entry(path, stat.S_IFDIR | mode, **more)


def gone(path, **more):
    return entry(path, 0, **more)


def way_to(path):
    """The entries of the folders above it."""
    return [folder(path[:at]) for at, letter in enumerate(path) if letter == "/"]


def base_of(path):
    """What an honest init gives for a file that the zone changes now."""
    status = path.lstat()
    return status.st_ctime_ns, status.st_ctime_ns, status.st_mode


def survey(top):
    """Each path's mode, with a file's bytes or a link's target."""
    def describe(path):
        mode = path.lstat().st_mode
        return stat.filemode(mode), (os.readlink(path) if stat.S_ISLNK(mode) else
                                     path.read_bytes() if stat.S_ISREG(mode) else None)

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


def frame(kind, payload):
    return struct.pack("<II", kind, len(payload)) + payload


def memory_file(stack, data=b""):
    opened = stack.enter_context(open(os.memfd_create("file"), "w+b", buffering=0))
    opened.write(data)
    opened.seek(0)
    return opened


def converse(stream, export, complaint, received):
    ending = struct.pack("<4IQ256s", 1, 1, bool(complaint), 0, 0, b"")
    with contextlib.suppress(ConnectionError):
        for at in range(0, len(export), PIECE_BYTES):
            stream.sendall(frame(STDOUT, export[at:at + PIECE_BYTES]))
        stream.sendall(frame(STDERR, complaint) + frame(EXIT, ending))
        while data := stream.recv(PIECE_BYTES):
            received.extend(data)


@dataclasses.dataclass
class Outcome:
    code: int
    stdout: bytes
    stderr: bytes
    note: dict | None
    verdicts: list


class Zone:
    """One with a review mount of the tree. job overrides what the agent would answer."""

    def __init__(self, program, tree, name="a", **job):
        self.program, self.tree, self.wrapper = program, tree, []
        self.shown = tree.parent.parent / f"shown-{name}"
        self.shown.write_bytes(b"")
        self.job = {"id": name * 64, "reviews": [{"source": str(tree), "target": "/src"}], **job}

    def run(self, action, export, *paths, complaint=b"", stdout=subprocess.PIPE, meanwhile=None,
            **flags):
        """export is a list of entries, or raw bytes. With a complaint, init fails at its end."""
        if isinstance(export, list):
            export = VERSION + b"".join(export) + END
        job = {**self.job, "action": ACTIONS.index(action), "paths": paths, **flags}
        received = bytearray()
        with contextlib.ExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            job_file = memory_file(stack, json.dumps(job).encode())
            # The program too goes by descriptor, since another user may not reach its folder.
            given = [theirs, stack.enter_context(self.shown.open("r+b")), job_file,
                     stack.enter_context(self.program.open("rb"))]
            fds = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 100) for each in given]
            moves = " ".join(f"{number}<&{fd}" for number, fd in enumerate(fds, 3))
            child = stack.enter_context(subprocess.Popen(
                ["bash", "-c", f'exec "$@" {moves}', "-", *self.wrapper, "/proc/self/fd/6"],
                pass_fds=fds, cwd="/", env={"PATH": os.defpath, "TMPDIR": "/dev/shm"},
                stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE))
            stack.callback(child.kill)
            for fd in fds:
                os.close(fd)
            theirs.close()
            init = threading.Thread(target=converse, args=(ours, export, complaint, received))
            init.start()
            if meanwhile:
                meanwhile()
            output = child.communicate(timeout=120)
            init.join()
            job_file.seek(0)
            note = json.loads(job_file.read() or "null")
        return Outcome(child.returncode, *output, note, list(received[8:]))

    def check(self, *arguments, **options):
        outcome = self.run(*arguments, **options)
        assert outcome.code == 0, outcome.stderr
        return outcome
