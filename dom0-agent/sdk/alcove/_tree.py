"""File trees in transit: version 1 of protocol/tree/format.h. What a zone sends is not trusted."""
import contextlib
import os
import stat
import struct
from collections.abc import Callable

from .errors import FileError

VERSION = struct.pack("<I", 1)
ENTRY = struct.Struct("<IIQqq")
CHUNK_BYTES = 65536
MAX_DEPTH = 256
MAX_NAME_BYTES = 255
MAX_LINK_BYTES = 4095
NS = 1_000_000_000

Reader = Callable[[int], bytes]  # exactly so many
Writer = Callable[[bytes], object]


def send(write: Writer, path: bytes, name: bytes) -> None:
    write(VERSION)
    send_entry(write, path, name)


def send_entry(write: Writer, path: bytes, name: bytes) -> None:
    status = os.lstat(path)
    mode = status.st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode) or stat.S_ISFIFO(mode)):
        raise FileError(f"{os.fsdecode(path)} is a socket or a device", "leave it out")
    target = os.readlink(path) if stat.S_ISLNK(mode) else b""
    size = status.st_size if stat.S_ISREG(mode) else len(target)
    write(ENTRY.pack(mode, len(name), size, *divmod(status.st_mtime_ns, NS)) + name + target)
    if stat.S_ISDIR(mode):
        for child in os.listdir(path):
            send_entry(write, os.path.join(path, child), child)
        write(bytes(ENTRY.size))
    elif stat.S_ISREG(mode):
        with open(path, "rb") as file:
            while size and (chunk := file.read(min(size, CHUNK_BYTES))):
                write(chunk)
                size -= len(chunk)
        if size:
            raise FileError(f"{os.fsdecode(path)} shrank while it was copied", "try again")


def require(is_sound: object) -> None:
    if not is_sound:
        raise FileError("the files arrived malformed", "do not trust this zone")


def receive(read: Reader, destination: bytes) -> None:
    """The top gets the destination's name. No link is followed, there or beneath it."""
    folder, name = os.path.split(destination.rstrip(b"/") or destination)
    parent = os.open(folder or b".", os.O_RDONLY | os.O_DIRECTORY)
    try:
        require(read(len(VERSION)) == VERSION and receive_entry(read, parent, 0, name or b"."))
    finally:
        os.close(parent)


def receive_entry(read: Reader, parent: int, depth: int, own_name: bytes = b"") -> bool:
    """False at the end of a folder."""
    mode, name_length, size, seconds, ns = ENTRY.unpack(read(ENTRY.size))
    if not mode:
        return False
    require(0 < name_length <= MAX_NAME_BYTES and depth <= MAX_DEPTH and mode <= 0xffff)
    name = read(name_length)
    require(own_name or (name not in (b".", b"..") and b"/" not in name and b"\0" not in name))
    name = own_name or name
    if own_name and stat.S_ISLNK(mode):
        raise FileError("the source is a symbolic link", "name what it points to")
    if stat.S_ISDIR(mode):
        receive_folder(read, parent, name, mode, depth)
    else:
        replace_leaf(read, parent, name, mode, size)
    with contextlib.suppress(OverflowError):
        os.utime(name, ns=(seconds * NS + ns,) * 2, dir_fd=parent, follow_symlinks=False)
    return True


def receive_folder(read: Reader, parent: int, name: bytes, mode: int, depth: int) -> None:
    """One that is there already keeps its mode."""
    is_new = False
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=parent)
        is_new = True
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        while receive_entry(read, folder, depth + 1):
            pass
        if is_new:
            os.fchmod(folder, mode & 0o777)
    finally:
        os.close(folder)


def replace_leaf(read: Reader, parent: int, name: bytes, mode: int, size: int) -> None:
    """What has the name stays until all of the new one has arrived."""
    draft = f".alcove-{os.urandom(8).hex()}".encode()
    try:
        receive_leaf(read, parent, draft, mode, size)
        os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=parent)
        raise


def receive_leaf(read: Reader, parent: int, name: bytes, mode: int, size: int) -> None:
    if stat.S_ISLNK(mode):
        require(0 < size <= MAX_LINK_BYTES)
        target = read(size)
        require(b"\0" not in target)
        os.symlink(target, name, dir_fd=parent)
    elif stat.S_ISFIFO(mode):
        os.mkfifo(name, mode & 0o777, dir_fd=parent)
    else:
        require(stat.S_ISREG(mode))
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        with open(fd, "wb") as file:
            for done in range(0, size, CHUNK_BYTES):
                file.write(read(min(size - done, CHUNK_BYTES)))
            os.fchmod(fd, mode & 0o777)
