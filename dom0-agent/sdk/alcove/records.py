"""What the SDK's calls return."""
from typing import Literal, NamedTuple


class Result(NamedTuple):
    """How a command ended. If it is truncated, a stream has lost its start."""
    exit_code: int
    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool = False

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


class Output(NamedTuple):
    """A piece of a command's output, in whole characters."""
    stream: Literal["stdout", "stderr"]
    text: str


class Entry(NamedTuple):
    name: str
    type: str  # file, directory, link or other


class Denial(NamedTuple):
    """A connection that was refused, or that waits for an answer."""
    protocol: str
    host: str
    port: int | None
    reason: str
    rule: str | None  # that would allow it, if any would
    times: int


class Change(NamedTuple):
    """What a zone has done to a path of the host's, in a review mount."""
    status: str  # A, M or D
    path: str
    warning: str | None
    conflict: str | None
