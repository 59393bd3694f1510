"""The agent's API on the wire: a connection for each request, with lines of JSON and frames."""
import contextlib
import contextvars
import json
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _ssh
from .errors import ConnectionLost, Unreachable, from_refusal

Json = dict[str, Any]

SOCKET = "/run/alcove/agent.sock"
STDIN, STDOUT, STDERR, EXIT = range(4)
HEADER = struct.Struct("<II")
ENDING = struct.Struct("<4xII12x256s")
MAX_PAYLOAD_BYTES = 65536
MAX_NOISE_LINES = 100
MAX_POLL_SECONDS = 86400
REASON_TIMEOUT = 4


class Ending(NamedTuple):
    reason: int
    code: int
    text: str

    @classmethod
    def parse(cls, payload: bytes) -> "Ending":
        if len(payload) < ENDING.size:
            raise ConnectionLost("the stream's last frame is malformed")
        reason, code, text = ENDING.unpack_from(payload)
        return cls(reason, code, text.partition(b"\0")[0].decode(errors="replace"))


class Scope:
    """The connections that one call has used, so that another thread can call it off."""

    def __init__(self) -> None:
        self._connections: set[Connection] = set()
        self._is_off = False

    def add(self, connection: "Connection") -> None:
        self._connections.add(connection)
        if self._is_off:
            connection.cut()

    def call_off(self) -> None:
        self._is_off = True
        for connection in self._connections.copy():
            connection.cut()


scope: contextvars.ContextVar[Scope] = contextvars.ContextVar("scope")


class Connection:
    """One thread may read while others write."""

    def __init__(self, own: socket.socket, relay: _ssh.Relay | None = None) -> None:
        own.setblocking(True)
        self.socket = own
        self.relay = relay
        self.deadline: float | None = None  # by time.monotonic(), for reading
        self.given: list[socket.socket] = []
        self._unread = bytearray()
        self._sending = threading.Lock()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def cut(self) -> None:
        """Unlike closing, it wakes a thread that waits."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.cut()
        for each in self.socket, *self.given:
            each.close()
        if self.relay:
            self.relay.close()

    def send(self, data: bytes, with_probe: bool = False) -> bool:
        """False if the other end has stopped listening. What it has sent then says why."""
        self._enter_scope()
        try:
            with self._sending:
                if with_probe:
                    with open(os.devnull, "rb", buffering=0) as probe:
                        data = data[socket.send_fds(self.socket, [data], [probe.fileno()]):]
                if data:
                    self.socket.sendall(data)
        except OSError:
            return False
        return True

    def send_line(self, value: object, with_probe: bool = False) -> None:
        line = json.dumps(value, ensure_ascii=False) + "\n"
        self.send(line.encode(errors="surrogateescape"), with_probe)

    def send_input(self, data: bytes) -> bool:
        pieces = (data[at:at + MAX_PAYLOAD_BYTES] for at in range(0, len(data), MAX_PAYLOAD_BYTES))
        return all(self.send(HEADER.pack(STDIN, len(piece)) + piece) for piece in pieces)

    def end_input(self) -> None:
        self.send(HEADER.pack(STDIN, 0))

    def read_line(self) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            self._receive()
        return self._take(end + 1)

    def read_result(self) -> Json:
        try:
            reply = json.loads(self.read_line().decode(errors="surrogateescape"))
            if "error" in reply:
                raise from_refusal(reply["error"]["code"], reply["error"]["message"])
            return dict(reply["result"])
        except (ValueError, LookupError, TypeError):
            raise ConnectionLost("the agent's reply is malformed") from None

    def read_frame(self) -> tuple[int, bytes]:
        kind, length = HEADER.unpack(self._take(HEADER.size))
        if length > MAX_PAYLOAD_BYTES or kind not in (STDOUT, STDERR, EXIT):
            raise ConnectionLost("the stream has a malformed frame")
        return kind, self._take(length)

    def _enter_scope(self) -> None:
        if current := scope.get(None):
            current.add(self)

    def _take(self, count: int) -> bytes:
        while len(self._unread) < count:
            self._receive()
        taken = bytes(self._unread[:count])
        del self._unread[:count]
        return taken

    def _await_bytes(self, deadline: float) -> None:
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        while (left := deadline - time.monotonic()) > 0:
            if poller.poll(min(left, MAX_POLL_SECONDS) * 1000):
                return
        raise TimeoutError

    def _receive(self) -> None:
        self._enter_scope()
        if self.deadline is not None and self.socket.fileno() >= 0:
            self._await_bytes(self.deadline)
        data, fds = b"", list[int]()
        with contextlib.suppress(OSError):
            data, fds, _, _ = socket.recv_fds(self.socket, 2 * MAX_PAYLOAD_BYTES, 1)
        for fd in fds:
            os.set_inheritable(fd, False)
            self.given.append(socket.socket(fileno=fd))
        if not data:
            raise ConnectionLost("the connection to the agent or the zone was lost")
        self._unread += data


def dial(address: str | None, carry: str) -> Connection:
    """Returns once the relay has answered, so after a failure nothing has been done."""
    relay = _ssh.Relay(address)
    with contextlib.ExitStack() as unless_greeted:
        connection = unless_greeted.enter_context(Connection(relay.socket, relay))
        connection.send_line({"carry": carry})
        with contextlib.suppress(ConnectionLost):
            # The login shell may print something first.
            for _ in range(MAX_NOISE_LINES):
                if not (line := connection.read_line()).startswith(b'{"relay":'):
                    continue
                if cause := json.loads(line).get("error"):
                    raise Unreachable(*cause.split("; ", 1))
                unless_greeted.pop_all()
                return connection
        cause = relay.last_words()
    raise Unreachable(f"cannot reach {address or 'alcove dial'}: {cause}",
                      "see that 'ssh HOST alcove version' works")


def connect(address: str | None) -> Connection:
    if address:
        return dial(address, "call")
    path = os.environ.get("ALCOVE_SOCKET") or SOCKET
    own = socket.socket(socket.AF_UNIX)
    try:
        own.connect(path)
    except OSError as error:
        own.close()
        raise Unreachable(f"cannot reach the agent at {path}: {error.strerror}") from None
    return Connection(own)


def request(address: str | None, method: str,
            params: Mapping[str, object]) -> tuple[Connection, Json]:
    """The connection stays open. Params that are None are left out."""
    given = {key: value for key, value in params.items() if value is not None}
    with contextlib.ExitStack() as unless_answered:
        connection = unless_answered.enter_context(connect(address))
        # An agent that gets a descriptor knows that the stream need not go through it.
        connection.send_line({"version": 1, "method": method, "params": given},
                             with_probe="inline" in given and not address)
        result = connection.read_result()
        unless_answered.pop_all()
    return connection, result


def stream_of(connection: Connection) -> Connection:
    """After a request with "inline". It is closed with the connection."""
    return Connection(connection.given[0]) if connection.given else connection
