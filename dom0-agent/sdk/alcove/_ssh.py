"""Starts the stock ssh as the alcove command does, so that the two share a connection."""
import contextlib
import os
import re
import signal
import socket
import stat
import subprocess
import tempfile

from .errors import Invalid, Unreachable

ADDRESS = re.compile(r"ssh://(?:(?P<user>[\w.][\w.-]*)@)?"
                     r"(?:(?P<host>[\w.][\w.-]*)|\[(?P<literal>[0-9a-fA-F:.]+)\])"
                     r"(?::(?P<port>\d{1,5}))?/?", re.ASCII)
OPTIONS = ["-Tax", "-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oServerAliveInterval=15"]
LAST_WORDS_BYTES = 600


def destination(address: str) -> list[str]:
    match = ADDRESS.fullmatch(address)
    if not match or not 0 < int(match["port"] or 1) < 65536:
        raise Invalid("the host's address is malformed", "write it as ssh://[USER@]HOST[:PORT]")
    return [*(["-l", match["user"]] if match["user"] else []),
            *(["-p", match["port"]] if match["port"] else []),
            "--", match["host"] or match["literal"]]


def sharing_options() -> list[str]:
    """None if anyone else could reach the folder."""
    folder = f"/tmp/alcove-ssh-{os.geteuid()}"
    with contextlib.suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
        if status.st_uid == os.geteuid() and status.st_mode & ~0o7000 == stat.S_IFDIR | 0o700:
            return [f"-oControlPath={folder}/%C", "-oControlMaster=auto", "-oControlPersist=60"]
    return []


class Relay:
    """`alcove dial`, on that host or with None on this one, with a socket as its two streams."""

    def __init__(self, address: str | None) -> None:
        words = (["ssh", *OPTIONS, *sharing_options(), *destination(address), "alcove dial"]
                 if address else ["alcove", "dial"])
        self._complaints = tempfile.TemporaryFile()
        self.socket, theirs = socket.socketpair()
        # Ctrl-C is for the program, but ssh must stay on the terminal to ask for a passphrase.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGQUIT])
        try:
            self._process = subprocess.Popen(words, stdin=theirs.fileno(), stdout=theirs.fileno(),
                                             stderr=self._complaints)
        except OSError as error:
            self.socket.close()
            self._complaints.close()
            raise Unreachable(f"cannot run {words[0]}: {error.strerror}", "install it") from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def last_words(self) -> str:
        self._complaints.seek(0)
        said = self._complaints.read()[-LAST_WORDS_BYTES:].decode(errors="replace")
        return " ".join(said.split()) or "it ended without a word"

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        self._complaints.close()
