"""Runs commands in Alcove's zones, on this host or on that of ALCOVE_HOST.

    with alcove.Zone.create("busybox") as zone:
        print(zone.run("uname -a").stdout)

alcove.aio has the same for asyncio.
"""
from .errors import (AlcoveError, CommandError, CommandTimeout, ConnectionLost, Denied, FileError,
                     HostFull, Invalid, NameTaken, NotFound, Unreachable, WrongState)
from .files import Files
from .host import Host
from .process import Process
from .records import Change, Denial, Entry, Output, Result
from .zone import Zone

__version__ = "0.1.0"
__all__ = ["AlcoveError", "Change", "CommandError", "CommandTimeout", "ConnectionLost", "Denial",
           "Denied", "Entry", "FileError", "Files", "Host", "HostFull", "Invalid", "NameTaken",
           "NotFound", "Output", "Process", "Result", "Unreachable", "WrongState", "Zone"]
