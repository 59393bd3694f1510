"""Joining a command in dom0 to this process's own streams and terminal."""
import contextlib
import fcntl
import functools
import os
import select
import signal
import struct
import termios
import tty
from collections.abc import Iterator

from . import channel
from .state import State


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        data = data[os.write(descriptor, data):]


def window_size() -> bytes:
    default = struct.pack("4H", 24, 80, 0, 0)
    return fcntl.ioctl(0, termios.TIOCGWINSZ, default) if os.isatty(0) else default


@contextlib.contextmanager
def raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)


def run(state: State, command: list[str], terminal: bool) -> int:
    link = channel.Channel(functools.partial(write_all, 1), functools.partial(write_all, 2))

    def interrupt(*_: object) -> None:
        # A second Ctrl-C ends this process, in case dom0 hangs.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        link.queue(channel.INTERRUPT)

    signal.signal(signal.SIGINT, interrupt)
    if terminal:
        link.queue(channel.TERMINAL, os.environb.get(b"TERM", b"xterm"))
        link.queue(channel.WINDOW, window_size())
        signal.signal(signal.SIGWINCH, lambda *_: link.queue(channel.WINDOW, window_size()))
    with raw_terminal() if terminal and os.isatty(0) else contextlib.nullcontext():
        return link.run(state, command, stdin=0)
