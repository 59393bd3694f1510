"""OCI bundles, and a runtime's command line, for any runtime that has runc's."""
import contextlib
import copy
import itertools
import json

from alcove_lab import images

FOLDER = "/var/tmp/bundles"
ROOT = f"{FOLDER}/rootfs"
IDLE = "trap 'exit 0' TERM; echo ready; sleep 1000000 & wait"
CAPABILITIES = ["CAP_KILL", "CAP_CHOWN", "CAP_NET_RAW", "CAP_DAC_OVERRIDE"]
BASE = {
    "ociVersion": "1.0.2",
    "root": {"path": ROOT},
    "process": {"cwd": "/", "env": ["PATH=/bin"], "user": {"uid": 0, "gid": 0},
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"),
                                              CAPABILITIES)},
    "mounts": [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
        {"destination": "/dev/pts", "type": "devpts", "source": "devpts",
         "options": ["newinstance", "ptmxmode=0666"]},
        {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
        {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]},
    ],
    "linux": {"namespaces": [{"type": kind} for kind in
                             ("pid", "network", "mount", "ipc", "uts", "cgroup")]},
}
numbers = itertools.count()


def unpack_root(lab):
    lab.sh(f"mkdir -p {ROOT}; tar -x -C {ROOT}", stdin=images.busybox_layer())


def merged(base, changes):
    """Objects are merged, mounts are added, None removes, and all else replaces."""
    result = copy.deepcopy(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif key == "mounts":
            result[key] += value
        elif isinstance(value, dict):
            result[key] = merged(result.get(key, {}), value)
        else:
            result[key] = value
    return result


def bind(source, destination, *options):
    return {"destination": destination, "type": "bind", "source": source,
            "options": ["rbind", *options]}


class Container:
    """It has a bundle, and exists once it is created."""

    def __init__(self, runtime, script, changes):
        self.runtime = runtime
        self.lab = runtime.lab
        self.id = f"c{next(numbers)}"
        self.folder = f"{FOLDER}/{self.id}"
        config = merged(merged(BASE, {"process": {"args": ["sh", "-c", script]}}), changes)
        self.lab.sh(f"rm -rf {self.folder}; mkdir {self.folder}; cat > {self.folder}/config.json",
                    stdin=json.dumps(config).replace("$BUNDLE", self.folder).encode())

    def verb(self, verb, *arguments, options=(), **keywords):
        return self.runtime.call(verb, *options, self.id, *arguments, **keywords)

    def must(self, verb, *arguments, **keywords):
        result = self.verb(verb, *arguments, **keywords)
        assert result.code == 0, result.stderr
        return result.text

    def try_create(self):
        """The container keeps the streams of create, so they are files."""
        return self.lab.run("bash", "-c", f'cd {self.folder}; "$@" </dev/null >out 2>err '
                            "|| { cat err >&2; exit 1; }", "-", *self.runtime.command,
                            "create", "--pid-file", "pid", self.id)

    def create(self):
        result = self.try_create()
        assert result.code == 0, result.stderr
        return self

    def start(self):
        """Creates and starts it, and waits for its first output."""
        self.create().must("start")
        self.lab.wait_for(f"test -s {self.folder}/out")
        return self

    def run(self, **keywords):
        return self.verb("run", options=["--bundle", self.folder], **keywords)

    def sh(self, script):
        return self.must("exec", "sh", "-ec", script)

    def state(self):
        return json.loads(self.must("state"))

    def read(self, name):
        return self.lab.check("cat", f"{self.folder}/{name}").stdout.decode()

    def await_stop(self):
        self.lab.wait_for(f"{' '.join(self.runtime.command)} state {self.id} | grep stopped")


class Runtime:
    def __init__(self, lab, program):
        self.lab = lab
        self.command = [program, "--root", f"/run/tested-{program}"]

    def call(self, *arguments, **keywords):
        return self.lab.run(*self.command, *arguments, **keywords)

    def container(self, script=IDLE, **changes):
        return Container(self, script, changes)

    def output_of(self, script, **changes):
        result = self.container(script, **changes).run()
        assert result.code == 0, result.stderr
        return result.text

    def listed(self):
        return self.lab.check(*self.command, "list", "-q").text.split()

    @contextlib.contextmanager
    def tidy(self):
        try:
            yield self
        finally:
            for each in reversed(self.listed()):
                self.lab.check(*self.command, "delete", "--force", each)
