"""A store of its own for a test, driven through alcove-image with no lab."""
import contextlib
import json
import os
import shutil
import socket
import stat
import subprocess
from pathlib import Path

TIMEOUT = 120
# Whatever a test gets wrong, nothing but its own servers on loopback is ever dialled.
NO_REMOTE_REGISTRIES = {"*": {"blocked": True}}


class Refused(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def describe_tree(root):
    """Everything that a layer can say about each file, by its path in bytes."""
    root = os.fsencode(root)
    paths = [os.path.join(parent, name) for parent, folders, files in os.walk(root)
             for name in folders + files]
    first_names, tree = {}, {}
    for path in sorted(paths):
        status, name = os.lstat(path), path[len(root) + 1:]
        tree[name] = {
            "mode": status.st_mode, "owner": (status.st_uid, status.st_gid),
            "mtime": status.st_mtime, "device": status.st_rdev,
            "first_name": first_names.setdefault(status.st_ino, name),
            "target": os.readlink(path) if stat.S_ISLNK(status.st_mode) else None,
            "data": Path(os.fsdecode(path)).read_bytes() if stat.S_ISREG(status.st_mode) else None,
            "xattrs": {key: os.getxattr(path, key, follow_symlinks=False)
                       for key in os.listxattr(path, follow_symlinks=False)}}
    return tree


class Store:
    def __init__(self, build, scratch, path=None):
        self.program = build / "bin/alcove-image"
        self.scratch = scratch
        self.path = path or scratch / "store"
        self.accounts = {}
        self.environment = {}
        self.settings = scratch / "settings.json"
        self.set_registries({})

    def set_registries(self, registries):
        self.settings.write_text(json.dumps({"registries": {**NO_REMOTE_REGISTRIES, **registries}}))

    def start(self, *words, **options):
        if words[0] in ("pull", "push", "login"):
            words = (*words, "--settings", self.settings)
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen([self.program, "--store", self.path, *words], env=self.environment,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)

    @staticmethod
    def finish(process, data=None):
        try:
            output, complaint = process.communicate(data, timeout=TIMEOUT)
        finally:
            process.kill()
        if process.returncode:
            assert (output, complaint.count(b"\n")) == (b"", 1), (process.returncode, complaint)
            raise Refused(process.returncode, complaint.decode("ascii"))
        return json.loads(output)

    def run(self, *words):
        return self.finish(self.start(*words))

    def start_load(self, source, *words):
        """The source is a path or an archive's bytes."""
        if isinstance(source, bytes):
            (self.scratch / "archive").unlink(missing_ok=True)
            (self.scratch / "archive").write_bytes(source)
            source = self.scratch / "archive"
        fd = os.open(source, os.O_RDONLY)
        try:
            return self.start("load", "--fd", str(fd), *words, pass_fds=[fd])
        finally:
            os.close(fd)

    def load(self, source, *words):
        return self.finish(self.start_load(source, *words))

    def load_piped(self, data):
        return self.finish(self.start("load", "--fd", "0", stdin=subprocess.PIPE), data)

    def converse(self, verb, name, credentials):
        """Plays the client. What the program said along the way is left in self.heard.

        The credentials are for every registry that self.accounts lacks.
        """
        ours, theirs = socket.socketpair()
        with theirs:
            process = self.start(verb, name, "--fd", "0", stdin=theirs)
        self.heard = []
        ours.settimeout(TIMEOUT)
        with ours, ours.makefile("rb") as lines:
            for line in lines:
                self.heard.append(json.loads(line))
                if registry := self.heard[-1].get("credentials_for"):
                    account = self.accounts.get(registry, credentials)
                    ours.sendall(json.dumps(account).encode() + b"\n")
        return self.finish(process)

    def pull(self, name, **credentials):
        return self.converse("pull", name, credentials)

    def names(self):
        return [image["name"] for image in self.run("ls")]

    def files(self):
        return sorted(str(path.relative_to(self.path)) for path in self.path.glob("*/*"))

    @contextlib.contextmanager
    def unpacked(self, name):
        target = self.scratch / "unpacked"
        subprocess.run(["unsquashfs", "-strict-errors", "-quiet", "-no-progress", "-dest", target,
                        self.run("resolve", name)["disk"]], check=True, timeout=TIMEOUT)
        try:
            yield target
        finally:
            shutil.rmtree(target)

    def tree(self, name="app"):
        with self.unpacked(name) as root:
            return describe_tree(root)

    def contents(self, name="app"):
        """By path: a file's bytes, a link's target as text, or None."""
        return {os.fsdecode(path): os.fsdecode(entry["target"] or b"") or entry["data"]
                for path, entry in self.tree(name).items()}
