"""Running one command in dom0. The wire format is described in server/frame.h."""
import fcntl
import os
import select
import socket
import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .errors import LabError
from .state import State

HEADER = struct.Struct("<cI")
TOKEN, ARGUMENT, TERMINAL, START = b"k", b"a", b"t", b"s"
STDIN, WINDOW, INTERRUPT = b"0", b"w", b"i"
GREETING, STDOUT, STDERR, EXIT = b"g", b"1", b"2", b"x"
MAX_FRAME = 128 * 1024
CHUNK = 64 * 1024
GREETING_TIMEOUT = 120
# Signal handlers queue frames, so the loop must come round even when nothing else happens.
POLL_MILLISECONDS = 100

Sink = Callable[[bytes], object]


def frame(kind: bytes, data: bytes = b"") -> bytes:
    if len(data) > MAX_FRAME:
        raise LabError(f"an argument is longer than Linux's limit of {MAX_FRAME} bytes")
    return HEADER.pack(kind, len(data)) + data


def connect(state: State) -> socket.socket:
    port = state.running_instance().port
    with open(state.token, "rb") as token:
        # The emulator's listening socket has a backlog of one, so clients take turns.
        fcntl.flock(token, fcntl.LOCK_EX)
        connection = socket.create_connection(("127.0.0.1", port), GREETING_TIMEOUT)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(frame(TOKEN, token.read()))
            greeting = connection.recv(HEADER.size)
        except OSError:
            greeting = b""
    if greeting != frame(GREETING):
        connection.close()
        raise LabError("dom0 does not answer: see 'alcove-lab log'")
    connection.setblocking(False)
    return connection


class Channel:
    """Queue any frames that describe a terminal, then call run() once."""

    def __init__(self, stdout: Sink, stderr: Sink) -> None:
        self._sinks = {STDOUT: stdout, STDERR: stderr}
        self._outgoing = bytearray()
        self._incoming = bytearray()
        self._stdin: int | None = None

    def queue(self, kind: bytes, data: bytes = b"") -> None:
        self._outgoing += frame(kind, data)

    def run(self, state: State, command: Sequence[str], stdin: bytes | int,
            timeout: float | None = None) -> int:
        """stdin is the whole input, or a descriptor to read it from. Returns the exit code."""
        self._queue_request(command, stdin)
        started = time.monotonic()
        with connect(state) as connection:
            while timeout is None or time.monotonic() - started < timeout:
                self._transfer(connection)
                if (code := self._deliver()) is not None:
                    return code
        raise TimeoutError(f"{' '.join(command)[:200]} did not finish in {timeout:g} s")

    def _queue_request(self, command: Sequence[str], stdin: bytes | int) -> None:
        for argument in command:
            self.queue(ARGUMENT, os.fsencode(argument))
        self.queue(START)
        if isinstance(stdin, int):
            self._stdin = stdin
            return
        for start in range(0, len(stdin), CHUNK):
            self.queue(STDIN, stdin[start:start + CHUNK])
        self.queue(STDIN)

    def _transfer(self, connection: socket.socket) -> None:
        poller = select.poll()
        poller.register(connection, select.POLLIN | (select.POLLOUT if self._outgoing else 0))
        if self._stdin is not None and not self._outgoing:
            poller.register(self._stdin, select.POLLIN)
        for descriptor, events in poller.poll(POLL_MILLISECONDS):
            if descriptor == self._stdin:
                data = os.read(descriptor, CHUNK)
                self.queue(STDIN, data)
                self._stdin = descriptor if data else None
            elif events == select.POLLOUT:
                sent = connection.send(self._outgoing[:CHUNK])
                del self._outgoing[:sent]
            elif data := connection.recv(4 * CHUNK):
                self._incoming += data
            else:
                raise LabError("dom0 went away while the command ran: see 'alcove-lab log'")

    def _deliver(self) -> int | None:
        while len(self._incoming) >= HEADER.size:
            kind, size = HEADER.unpack_from(self._incoming)
            end = HEADER.size + size
            if len(self._incoming) < end:
                break
            data = bytes(self._incoming[HEADER.size:end])
            del self._incoming[:end]
            if kind == EXIT:
                return data[0]
            self._sinks[kind](data)
        return None


@dataclass
class Result:
    code: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        """stdout without its last newline."""
        return self.stdout.decode().removesuffix("\n")

    def checked(self, command: Sequence[str]) -> "Result":
        if self.code != 0:
            raise LabError(f"'{' '.join(command)[:200]}' exited with {self.code} in dom0:\n"
                           + self.stderr.decode(errors="replace").strip())
        return self


def capture(state: State, command: Sequence[str], stdin: bytes = b"",
            timeout: float | None = None) -> Result:
    stdout, stderr = bytearray(), bytearray()
    code = Channel(stdout.extend, stderr.extend).run(state, command, stdin, timeout)
    return Result(code, bytes(stdout), bytes(stderr))


def check(state: State, command: Sequence[str], stdin: bytes = b"",
          timeout: float | None = None) -> Result:
    return capture(state, command, stdin, timeout).checked(command)


def put_command(path: str, mode: int) -> list[str]:
    """Copies its input. Makes missing folders, and can replace a program that is running."""
    return ["install", "-DT", f"-m{mode:o}", "/dev/stdin", path]


def put(state: State, data: bytes, path: str, mode: int, timeout: float | None = None) -> None:
    check(state, put_command(path, mode), data, timeout)
