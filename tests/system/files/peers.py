"""The two sides of a host directory, each a running peer.py."""
import contextlib
import json
import select
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

from agent_checks import READ_TIMEOUT

PYTHON = ["python3", "-Sc", Path(__file__).with_name("peer.py").read_text()]


class Peer:
    def __init__(self, process):
        self.process = process

    def begin(self, source):
        self.process.stdin.write(json.dumps(textwrap.dedent(source)).encode() + b"\n")
        self.process.stdin.flush()

    def finish(self):
        assert select.select([self.process.stdout], [], [], READ_TIMEOUT)[0], "no answer"
        return json.loads(self.process.stdout.readline())

    def __call__(self, source):
        self.begin(source)
        return self.finish()

    def do(self, source):
        """For code that must raise no error."""
        assert self(textwrap.dedent(source) + "\nNone") is None


@contextlib.contextmanager
def peer_of(process):
    with process:
        try:
            yield Peer(process)
        finally:
            process.kill()


def local_peer(*wrapper):
    return peer_of(subprocess.Popen([*wrapper, f"/usr/bin/{PYTHON[0]}", *PYTHON[1:]],
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE))


@dataclass
class Sides:
    """The host and two zones, with where each has the directory."""
    host: Peer
    host_path: str
    zones: list[Peer]
    zone_path: str
    is_emulated: bool

    def enter(self, name):
        """Puts every side into a new folder."""
        self.host.do(f"os.chdir('{self.host_path}'); os.mkdir({name!r}); os.chdir({name!r})")
        for zone in self.zones:
            zone.do(f"os.chdir('{self.zone_path}/' + {name!r})")
