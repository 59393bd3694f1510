"""A command in a zone."""
import codecs
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from . import _wire
from .errors import AlcoveError, CommandError, CommandTimeout, Invalid, NotFound, WrongState
from .host import Host, ask_for_denials
from .records import Denial, Output, Result

# Of each stream, so that no zone can fill the caller's memory.
MAX_KEPT_BYTES = 64 << 20
# The zone enforces a time-out, but may be paused, or hostile.
TIMEOUT_GRACE_SECONDS = 30
KILLED = 137

Command = str | Sequence[str]
Listener = Callable[[str], object]


def as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def as_milliseconds(seconds: float | None) -> int | None:
    """The agent takes 0 for no limit."""
    if seconds is not None and not 0 < seconds < 1e12:
        raise Invalid(f"{seconds} is no duration", "give seconds above 0, or None")
    return None if seconds is None else max(round(seconds * 1000), 1)


def as_variables(env: Mapping[str, str] | None) -> list[str] | None:
    return [f"{name}={value}" for name, value in env.items()] if env else None


class Process:
    """It is killed, with all that it has started, if it is closed or its connection is lost."""

    def __init__(self, host: Host, zone: str, command: Command, *, stdin: bool = False,
                 env: Mapping[str, str] | None = None, user: str | None = None,
                 cwd: str | None = None, timeout: float | None = None,
                 keeper: set["Process"] | None = None) -> None:
        self._host, self._zone, self._takes_input = host, zone, stdin
        self._began_ms = int(time.time() * 1000)
        self._connection, answer = _wire.request(host.address, "exec", {
            "zone": zone, "env": as_variables(env), "user": user, "workdir": cwd,
            "command": ["sh", "-c", command] if isinstance(command, str) else list(command),
            "interactive": stdin, "timeout_ms": as_milliseconds(timeout), "inline": True,
            "bound": True})
        self._number = answer["process"]
        self._stream = _wire.stream_of(self._connection)
        if timeout:
            self._stream.deadline = time.monotonic() + timeout + TIMEOUT_GRACE_SECONDS
        self._kept = {_wire.STDOUT: bytearray(), _wire.STDERR: bytearray()}
        self._decoders = {kind: codecs.getincrementaldecoder("utf-8")("replace")
                          for kind in self._kept}
        self._is_truncated = False
        self._ending: _wire.Ending | None = None
        self._keeper = set() if keeper is None else keeper
        self._keeper.add(self)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stream.cut()
        self._connection.close()
        self._keeper.discard(self)

    def send(self, data: str | bytes) -> None:
        """As with a pipe, this waits while the command does not read."""
        if not self._takes_input:
            raise Invalid("the command takes no input", "start it with stdin=True")
        if not self._stream.send_input(as_bytes(data)):
            raise WrongState("the command has ended", "wait() says how")

    def close_input(self) -> None:
        self._stream.end_input()

    def kill(self, signal: str = "KILL") -> None:
        """A command that has ended is no error."""
        try:
            if not self._ending:
                self._host.call("signal", zone=self._zone, process=self._number, signal=signal)
        except NotFound:
            pass

    def read(self) -> Output | None:
        """Waits for more output. None at the end."""
        while frame := self._next_frame():
            if text := self._decoders[frame[0]].decode(frame[1]):
                return Output("stdout" if frame[0] == _wire.STDOUT else "stderr", text)
        return None

    def wait(self, *, on_stdout: Listener | None = None, on_stderr: Listener | None = None,
             check: bool = True) -> Result:
        """With check, a code other than 0 raises CommandError. A time-out always raises."""
        while (on_stdout or on_stderr) and (output := self.read()):
            if listener := on_stdout if output.stream == "stdout" else on_stderr:
                listener(output.text)
        while not self._ending:
            self._next_frame()
        result = Result(self._ending.code, bytes(self._kept[_wire.STDOUT]),
                        bytes(self._kept[_wire.STDERR]), self._is_truncated)
        if self._ending.reason == _wire.REASON_TIMEOUT:
            raise CommandTimeout(self._ending.text or "the time ran out", result, self._denials())
        if check and result.exit_code:
            raise CommandError(self._ending.text or f"the command exited with {result.exit_code}",
                               result, self._denials())
        return result

    def _feed(self, data: bytes) -> None:
        """Beside the reading, since the command may write before it has read it all."""
        def feed() -> None:
            if self._stream.send_input(data):
                self.close_input()

        threading.Thread(target=feed, daemon=True).start()

    def _next_frame(self) -> tuple[int, bytes] | None:
        if self._ending:
            return None
        try:
            kind, payload = self._stream.read_frame()
        except TimeoutError:
            self._ending = _wire.Ending(_wire.REASON_TIMEOUT, KILLED, "the zone does not answer")
        else:
            if kind != _wire.EXIT:
                self._keep(self._kept[kind], payload)
                return kind, payload
            self._ending = _wire.Ending.parse(payload)
        self.close()
        return None

    def _keep(self, kept: bytearray, payload: bytes) -> None:
        kept += payload
        if len(kept) > MAX_KEPT_BYTES:
            del kept[:-MAX_KEPT_BYTES]
            self._is_truncated = True

    def _denials(self) -> list[Denial]:
        try:
            return ask_for_denials(self._host, "denials", zone=self._zone, since_ms=self._began_ms)
        except AlcoveError:
            return []
