"""Runs on one side of a host directory. Each line of input is Python, in JSON, and gets one back.

The answer is the value of the last expression, or the name of the error number that was raised.
"""
import ast
import ctypes
import errno
import fcntl  # noqa: F401
import json
import mmap  # noqa: F401
import os
import stat
import struct
import sys

libc = ctypes.CDLL(None, use_errno=True)
held = {}
EVENTS = {0x2: "MODIFY", 0x4: "ATTRIB", 0x8: "CLOSE_WRITE", 0x40: "MOVED_FROM", 0x80: "MOVED_TO",
          0x100: "CREATE", 0x200: "DELETE", 0x400: "DELETE_SELF", 0x800: "MOVE_SELF"}
IS_FOLDER = 0x40000000
# Times that a test set lie before this.
RECENTLY = 1_000_000_000


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def read(path):
    with open(path) as file:
        return file.read()


def write(path, text, mode="w"):
    with open(path, mode) as file:
        file.write(text)


def exchange(one, other):
    checked(libc.renameat2(-100, one.encode(), -100, other.encode(), 2))


def move(call, *paths):
    """Looks first, as mv does: within a rename, Linux cannot follow a busy folder's move."""
    for path in paths:
        os.path.lexists(path)
    call(*paths)


def describe(status):
    if stat.S_ISCHR(status.st_mode):
        return "device"
    is_folder = stat.S_ISDIR(status.st_mode)
    return [oct(status.st_mode), status.st_nlink, status.st_uid, status.st_gid,
            0 if is_folder else status.st_size, min(int(status.st_mtime), RECENTLY)]


def snapshot(path):
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return [describe(status), os.readlink(path)]
    attributes = {name: os.getxattr(path, name).hex() for name in os.listxattr(path)}
    if stat.S_ISREG(status.st_mode):
        return [describe(status), attributes, read(path)]
    return [describe(status), attributes,
            {name: snapshot(f"{path}/{name}") for name in os.listdir(path)}]


def hold(slot, path, flags):
    fd = os.open(path, flags)
    if slot in held:
        os.close(held[slot])
    held[slot] = fd


def in_child(action, uid=0, groups=()):
    """Starts it in a process of that user's, and returns the pid."""
    if pid := os.fork():
        return pid
    try:
        os.setgroups(groups)
        os.setgid(uid)
        os.setuid(uid)
        action()
        os._exit(0)
    except OSError as error:
        os._exit(error.errno)
    finally:
        os._exit(255)


def outcome(pid):
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return errno.errorcode.get(code, code)


def watch(*paths):
    hold("watcher", "/dev/null", os.O_RDONLY)
    fd = checked(libc.inotify_init1(0))
    os.dup2(fd, held["watcher"])
    os.close(fd)
    for path in paths:
        checked(libc.inotify_add_watch(held["watcher"], path.encode(), sum(EVENTS)))


def events(last):
    """Such as "1 CREATE new/", where 1 numbers the watch. The halves of a move are joined by >."""
    found, last_cookie, data = [], 0, b""
    while last not in found:
        data = data or os.read(held["watcher"], 1 << 20)
        number, mask, cookie, length = struct.unpack_from("iIII", data)
        name, data = data[16:16 + length].rstrip(b"\0").decode(), data[16 + length:]
        name += "/" if name and mask & IS_FOLDER else ""
        for text in (f"{number} {EVENTS[bit]} {name}".strip() for bit in EVENTS if mask & bit):
            found.append(f"{found.pop()} > {text}" if cookie and cookie == last_cookie else text)
            last_cookie = cookie
    return found


def run(source):
    *statements, last = ast.parse(source).body
    exec(compile(ast.Module(statements, []), "test", "exec"), globals())
    if isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), "test", "eval"), globals())
    return exec(compile(ast.Module([last], []), "test", "exec"), globals())


def attempt(source):
    try:
        return run(source)
    except OSError as error:
        return errno.errorcode[error.errno]


os.umask(0o022)
for line in sys.stdin:
    answer = attempt(json.loads(line))
    print(json.dumps(answer, default=lambda value: value.decode("latin-1")), flush=True)
