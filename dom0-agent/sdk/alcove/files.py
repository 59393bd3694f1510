"""A zone's files."""
import contextlib
import os
import posixpath
import socket
from collections.abc import Iterator

from . import _tree, _wire
from .errors import CommandError, FileError
from .host import Host
from .process import Process, as_bytes
from .records import Entry

LocalPath = str | os.PathLike[str]

MAX_REMARK_BYTES = 4096
WRITE = 'case $1 in ?*/*) mkdir -p "${1%/*}" || exit; esac; exec cat >"$1"'
LIST = """ls -A "$1/" >/dev/null && CDPATH= cd "$1" && for each in * .[!.]* ..?*; do
    if [ -L "$each" ]; then type=link; elif [ -d "$each" ]; then type=directory
    elif [ -f "$each" ]; then type=file; elif [ -e "$each" ]; then type=other; else continue; fi
    printf '%s/%s/' "$each" $type
done"""


class Copy:
    """The stream of the method "copy", as bytes."""

    def __init__(self, stream: _wire.Connection) -> None:
        self._stream = stream
        self._buffer = bytearray()
        self._remarks = b""

    def read(self, count: int) -> bytes:
        while len(self._buffer) < count:
            if (payload := self._next_payload()) is None:
                raise FileError("the files arrived cut short")
            self._buffer += payload
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken

    def write(self, data: bytes) -> None:
        if not self._stream.send_input(data):
            self.await_end()
            raise FileError("the zone took only a part of the files")

    def await_end(self) -> None:
        self._stream.end_input()
        while self._next_payload() is not None:
            pass

    def _next_payload(self) -> bytes | None:
        kind, payload = self._stream.read_frame()
        if kind == _wire.STDERR:
            self._remarks = (self._remarks + payload)[:MAX_REMARK_BYTES]
        if kind != _wire.EXIT:
            return payload if kind == _wire.STDOUT else b""
        if (ending := _wire.Ending.parse(payload)).code:
            cause = ending.text or self._remarks.decode(errors="replace").strip()
            raise FileError(f"in the zone: {cause or 'the copy was killed'}")
        return None


class Files:
    """upload() and download() work as "alcove cp" does. The rest run as the zone's user."""

    def __init__(self, host: Host, zone: str) -> None:
        self._host, self._zone = host, zone

    def read(self, path: str) -> str:
        try:
            return self.read_bytes(path).decode()
        except UnicodeDecodeError:
            raise FileError(f"{path} is not UTF-8", "use read_bytes()") from None

    def read_bytes(self, path: str) -> bytes:
        return self._run('exec cat "$1"', path)

    def write(self, path: str, data: str | bytes) -> None:
        """Makes any folders that are missing."""
        self._run(WRITE, path, as_bytes(data))

    def remove(self, path: str) -> None:
        """A folder goes with all that is in it."""
        self._run('exec rm -r "$1"', path)

    def upload(self, source: LocalPath, path: str) -> None:
        """The file or tree becomes that absolute path, in a folder that exists."""
        folder, name = posixpath.split(posixpath.normpath(path))
        with self._copying(posixpath.join(folder, "."), into_zone=True) as copy:
            _tree.send(copy.write, os.fsencode(source), os.fsencode(name or "."))

    def download(self, path: str, destination: LocalPath) -> None:
        """The file or tree becomes the destination. It loses its set-id bits."""
        with self._copying(path, into_zone=False) as copy:
            _tree.receive(copy.read, os.fsencode(destination))

    def _run(self, script: str, path: str, data: bytes | None = None) -> bytes:
        words = ["sh", "-c", script, "sh", f"./{path}" if path.startswith("-") else path]
        with Process(self._host, self._zone, words, stdin=data is not None) as process:
            if data is not None:
                process._feed(data)
            try:
                result = process.wait()
            except CommandError as error:
                raise FileError(error.result.stderr.strip()[-500:] or error.message) from None
        if result.truncated:
            raise FileError(f"{path} is too large to hold in memory", "use download()")
        return result.stdout_bytes

    @contextlib.contextmanager
    def _copying(self, path: str, into_zone: bool) -> Iterator[Copy]:
        connection, answer = _wire.request(self._host.address, "copy", {
            "zone": self._zone, "path": path, "into_zone": into_zone, "inline": True})
        with connection:
            copy = Copy(_wire.stream_of(connection))
            try:
                yield copy
            except OSError as error:
                raise FileError(str(error)) from error
            copy.await_end()
            # A stopped zone was booted for it.
            if answer.get("pending"):
                if connection.given:
                    connection.socket.shutdown(socket.SHUT_WR)
                connection.read_result()

    # Last, since below it the name would no longer be the type's.
    def list(self, path: str = ".") -> list[Entry]:
        words = os.fsdecode(self._run(LIST, path)).split("/")
        return sorted(map(Entry, words[::2], words[1::2]))
