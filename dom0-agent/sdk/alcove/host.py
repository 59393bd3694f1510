"""A host's agent, and what it keeps for all zones."""
import os
from collections.abc import Sequence
from typing import Any

from . import _ssh, _wire
from .errors import AlcoveError, WrongState
from .records import Denial


def listed(items: Sequence[str]) -> list[str] | None:
    """One string is one item, and not its letters."""
    return ([items] if isinstance(items, str) else list(items)) or None


class Host:
    """That of ssh://[USER@]HOST[:PORT]; by default that of ALCOVE_HOST, or else this one."""

    def __init__(self, address: str | None = None) -> None:
        self.address = address or os.environ.get("ALCOVE_HOST") or None
        if self.address:
            _ssh.destination(self.address)

    def call(self, method: str, /, **params: object) -> dict[str, Any]:
        """Any method of the API that has one reply."""
        connection, result = _wire.request(self.address, method, params)
        connection.close()
        return result

    def zones(self) -> list[dict[str, Any]]:
        return list(self.call("list", all=True)["zones"])

    def set_secret(self, name: str, value: str, hosts: Sequence[str], *,
                   header: str | None = None) -> None:
        """Zones that are created with it can use it at those hosts, and never see it."""
        self.call("secret.set", name=name, value=value, hosts=listed(hosts), header=header)

    def secrets(self) -> list[dict[str, Any]]:
        return list(self.call("secret.list")["secrets"])

    def remove_secret(self, name: str) -> None:
        self.call("secret.remove", name=name)

    def snapshots(self) -> list[dict[str, Any]]:
        return list(self.call("snapshot.list")["snapshots"])

    def remove_snapshot(self, name: str) -> None:
        self.call("snapshot.remove", name=name)


def ask_for_denials(host: Host, method: str, **params: object) -> list[Denial]:
    return [Denial(each["protocol"], each["host"], each.get("port") or None, each["reason"],
                   each.get("rule"), each["count"]) for each in host.call(method, **params)[method]]


def run_verb(host: Host, *words: str) -> bytes:
    """Has the host's alcove command do what needs the host's files, and returns its output."""
    said = {_wire.STDOUT: bytearray(), _wire.STDERR: bytearray()}
    with _wire.dial(host.address, "verb") as connection:
        connection.send_line(words)
        while (frame := connection.read_frame())[0] != _wire.EXIT:
            said[frame[0]] += frame[1]
    if _wire.Ending.parse(frame[1]).code == 0:
        return bytes(said[_wire.STDOUT])
    lines = said[_wire.STDERR].decode(errors="replace").splitlines() or [f"{words[0]} failed"]
    *remarks, last = (line.removeprefix("alcove: ") for line in lines)
    cause, _, remedy = last.partition("; ")
    kind = WrongState if cause == "nothing was written" else AlcoveError
    raise kind(", ".join([*remarks, cause]), remedy)
