"""A zone, and all that a program can do to one."""
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from . import _wire
from .errors import Invalid, NotFound
from .files import Files
from .host import Host, ask_for_denials, listed, run_verb
from .process import Command, Listener, Process, as_bytes, as_milliseconds, as_variables
from .records import Change, Denial, Result

# As process 1 it reaps orphans, and nothing in the zone can kill it.
IDLE = ["sh", "-c",
        "trap 'exit 0' TERM; while command -v sleep; do sleep 86400 & wait; done >/dev/null"]
MOUNT_FLAGS = {"ro": {"read_only": True}, "rw": {"read_only": False}, "idmap": {"idmap": True},
               "review": {"review": True}}


def as_size(size: int | str | None) -> int | None:
    if not isinstance(size, str):
        return size
    if not (match := re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", size.lower())):
        raise Invalid(f"{size!r} is no size", "write it like 512m or 2g")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def as_mount(host: Host, text: str) -> dict[str, object]:
    source, target, *flags = text.split(":") if ":" in text else (text, "")
    flags = [flag for group in flags for flag in group.split(",")]
    if not source or not target.startswith("/") or not MOUNT_FLAGS.keys() >= set(flags):
        raise Invalid(f"{text!r} is no mount", "write SOURCE:/PATH, and :ro, :idmap or :review")
    if host.address and source.startswith("."):
        raise Invalid(f"{source} would be a path on {host.address}",
                      "make it absolute, or send files from here with files.upload()")
    mount: dict[str, object] = {"target": target}
    for flag in flags:
        mount.update(MOUNT_FLAGS[flag])
    if source.startswith((".", "/")):
        return {**mount, "source": source if host.address else os.path.realpath(source)}
    return {**mount, "volume": source}


class Binding:
    """The connection that some zones last no longer than."""

    def __init__(self, connection: _wire.Connection, ids: Sequence[str]) -> None:
        self._connection, self._ids = connection, set(ids)

    def release(self, zone: str) -> None:
        self._ids.discard(zone)
        if not self._ids:
            self._connection.close()


class Zone:
    """One that this program has made ends with close(), its with block, or the program."""

    def __init__(self, host: Host, id: str, binding: Binding | None = None) -> None:
        self.host, self.id, self._binding = host, id, binding
        self.files = Files(host, id)
        # Or one whose handle was dropped would be killed when that is collected.
        self._processes: set[Process] = set()

    @staticmethod
    def create(image: str, *, name: str | None = None, command: Sequence[str] | None = None,
               env: Mapping[str, str] | None = None, user: str | None = None,
               cwd: str | None = None, volumes: Sequence[str] = (), hide: Sequence[str] = (),
               allow: Sequence[str] = (), ask: float | None = None, secrets: Sequence[str] = (),
               publish: Sequence[str] = (), cpus: float | None = None,
               memory: int | str | None = None, disk: int | str | None = None,
               timeout: float | None = None, config: Mapping[str, object] | None = None,
               host: Host | None = None) -> "Zone":
        """As the options of "alcove run". config has any other keys of the API's.

        Without a command it idles. With an empty one it runs the image's.
        """
        host = host or Host()
        keys: dict[str, object]
        keys = {"image": image, "name": name, "entrypoint": IDLE if command is None else None,
                "command": listed(command or ()), "env": as_variables(env), "user": user,
                "workdir": cwd, "hide": listed(hide), "allow": listed(allow),
                "mounts": [as_mount(host, each) for each in listed(volumes) or ()] or None,
                "ask_ms": as_milliseconds(ask), "secrets": listed(secrets),
                "publish": listed(publish), "cpus": cpus, "memory_bytes": as_size(memory),
                "disk_bytes": as_size(disk), "timeout_ms": as_milliseconds(timeout),
                **(config or {})}
        return make_zones(host, "run", config={key: value for key, value in keys.items()
                                               if value is not None})[0]

    @staticmethod
    def restore(snapshot: str, *, name: str | None = None, publish: Sequence[str] = (),
                host: Host | None = None) -> "Zone":
        return make_zones(host or Host(), "snapshot.restore", snapshot=snapshot, name=name,
                          publish=listed(publish))[0]

    @staticmethod
    def connect(zone: str, *, host: Host | None = None) -> "Zone":
        """To one that exists, by name or id. Closing this leaves it as it is."""
        host = host or Host()
        return Zone(host, host.call("inspect", zone=zone)["id"])

    def __repr__(self) -> str:
        return f"<alcove.Zone {self.id[:12]}>"

    def __enter__(self) -> "Zone":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Removes it if this program made it. One with changes to review is only stopped."""
        try:
            if self._binding:
                self.host.call("dismiss", zone=self.id)
        except NotFound:
            pass
        finally:
            self._release()
            for process in self._processes.copy():
                process.close()

    def detach(self) -> None:
        """Lets it outlive this program."""
        self.host.call("unbind", zone=self.id)
        self._release()

    def remove(self) -> None:
        """Whoever made it, and with any changes."""
        self.host.call("remove", zone=self.id, force=True, volumes=True)
        self._release()

    def inspect(self) -> dict[str, Any]:
        return self.host.call("inspect", zone=self.id)

    def run(self, command: Command, *, input: str | bytes | None = None,
            env: Mapping[str, str] | None = None, user: str | None = None, cwd: str | None = None,
            timeout: float | None = None, on_stdout: Listener | None = None,
            on_stderr: Listener | None = None, check: bool = True) -> Result:
        """A string is a shell line, and a list is a program with its arguments."""
        with self.start(command, stdin=input is not None, env=env, user=user, cwd=cwd,
                        timeout=timeout) as process:
            if input is not None:
                process._feed(as_bytes(input))
            return process.wait(on_stdout=on_stdout, on_stderr=on_stderr, check=check)

    def start(self, command: Command, *, stdin: bool = False, env: Mapping[str, str] | None = None,
              user: str | None = None, cwd: str | None = None,
              timeout: float | None = None) -> Process:
        """As run(), without waiting."""
        return Process(self.host, self.id, command, stdin=stdin, env=env, user=user, cwd=cwd,
                       timeout=timeout, keeper=self._processes)

    def allow(self, rule: str, *, duration: float | None = None) -> None:
        """Also answers what is pending."""
        self.host.call("allow", zone=self.id, rule=rule, duration_ms=as_milliseconds(duration))

    def revoke(self, rule: str) -> None:
        self.host.call("revoke", zone=self.id, rule=rule)

    def rules(self) -> list[str]:
        return [each["rule"] for each in self.host.call("network", zone=self.id)["rules"]]

    def denials(self) -> list[Denial]:
        return ask_for_denials(self.host, "denials", zone=self.id)

    def pending(self) -> list[Denial]:
        """What waits for allow() or deny(), in a zone that was created with ask."""
        return ask_for_denials(self.host, "pending", zone=self.id)

    def deny(self, rule: str) -> None:
        self.host.call("deny", zone=self.id, rule=rule)

    def changes(self, *paths: str) -> list[Change]:
        found = json.loads(run_verb(self.host, "changes", "--json", "--", self.id, *paths))
        return [Change(*(each[key] for key in Change._fields)) for each in found]

    def patch(self, *paths: str) -> bytes:
        """The changes, for git apply."""
        return run_verb(self.host, "changes", "--patch", "--", self.id, *paths)

    def apply(self, *paths: str, force: bool = False) -> None:
        """A conflict raises WrongState, and nothing is written."""
        run_verb(self.host, "apply", *(["--force"] if force else []), "--", self.id, *paths)

    def discard(self, *paths: str) -> None:
        run_verb(self.host, "discard", "--", self.id, *paths)

    def fork(self, *, name: str | None = None, publish: Sequence[str] = ()) -> "Zone":
        return make_zones(self.host, "fork", zone=self.id, name=name, publish=listed(publish))[0]

    def forks(self, count: int, *, name: str | None = None) -> list["Zone"]:
        return make_zones(self.host, "fork", zone=self.id, count=count, name=name)

    def snapshot(self, name: str) -> None:
        """It stays until Host.remove_snapshot()."""
        self.host.call("snapshot.create", zone=self.id, name=name)

    def suspend(self) -> None:
        self.host.call("suspend", zone=self.id)

    def resume(self) -> None:
        self.host.call("resume", zone=self.id)

    def _release(self) -> None:
        binding, self._binding = self._binding, None
        if binding:
            binding.release(self.id)


def make_zones(host: Host, method: str, **params: object) -> list[Zone]:
    connection, answer = _wire.request(host.address, method, {**params, "bound": True})
    ids = answer.get("ids") or [answer["id"]]
    binding = Binding(connection, ids)
    return [Zone(host, each, binding) for each in ids]
