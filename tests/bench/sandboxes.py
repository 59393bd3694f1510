"""The workloads' image, running with two CPUs in each kind of sandbox.

Each has a disk of its own at /work and the host's REPOSITORY at /host, and publishes its servers.
"""
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from alcove_lab.host import Host

from . import containers, microvm, shell, workloads
from .hosts import PREFIX, WORK, read_counters
from .shell import Shell

IMAGE = f"{PREFIX}workloads"
ROOT, REPOSITORY = f"{WORK}/root", f"{WORK}/repository"
FIRST_PORTS = {"zone": 15100, "microvm": 15110, "container": 15120}
# With no caching of names or attributes, which is its only coherent mode.
VIRTIOFSD = f"/usr/lib/qemu/virtiofsd -o source={REPOSITORY},cache=auto,timeout=0,log_level=err"


@dataclass
class Sandbox:
    inside: Shell
    outside: Shell  # in the same image, straight on the host
    first_port: int
    count_exits: Callable[[], int] | None = None


@contextlib.contextmanager
def mounted_root(host: Host, layer: bytes) -> Iterator[None]:
    microvm.write_root_disk(host, layer)
    host.sh(f"modprobe -a loop squashfs; mkdir -p {ROOT}; mount -o ro {microvm.ROOT_DISK} {ROOT}")
    try:
        yield
    finally:
        host.check("umount", "--lazy", ROOT)


def unconfined(host: Host) -> contextlib.AbstractContextManager[Shell]:
    return shell.opened(host, "unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", f"""
        mkdir -p {WORK}/unconfined {REPOSITORY}; cd {ROOT}
        mount --bind {WORK}/unconfined work; mount --bind {REPOSITORY} host; mount --bind /dev dev
        mount -t proc proc proc; mount -t tmpfs tmp tmp; exec chroot . /bench/shell""")


def make_repository(outside: Shell, files: int, path: str = "/host", per_folder: int = 200) -> None:
    """Git would read every file again in a guest, where inodes have other numbers."""
    outside.run(f"git init -q {path}; cd {path}; mkdir $(seq {files // per_folder}); "
                f"names=$(seq {per_folder}); for n in *; do for m in $names; do echo $n/$m; done; "
                "done | xargs touch -d 2020-01-01; "
                "git config core.checkStat minimal; git config core.trustctime false; git add .; "
                "git -c user.name=bench -c user.email=bench@example.com commit -qm files")


@contextlib.contextmanager
def serving(host: Host, outside: Shell, kind: str, command: list[str],
            count_exits: Callable[[], int] | None = None) -> Iterator[Sandbox]:
    with shell.opened(host, *command) as inside:
        # The container is on the host's network, where nobody else must reach its servers.
        address = "127.0.0.1" if kind == "container" else "0.0.0.0"
        inside.run(f"/bench/serve {address} {FIRST_PORTS[kind]}")
        yield Sandbox(inside, outside, FIRST_PORTS[kind], count_exits)


def ports(kind: str) -> range:
    return range(FIRST_PORTS[kind], FIRST_PORTS[kind] + workloads.SERVERS)


def zone(host: Host, outside: Shell, memory_mib: int) -> contextlib.AbstractContextManager[Sandbox]:
    command = ["alcove", "run", "--rm", "-i", "--name", IMAGE, "--cpus", "2",
               "-m", f"{memory_mib}m", "-v", f"{REPOSITORY}:/host",
               *(f"--publish={port}:{port}" for port in ports("zone")), IMAGE, "/bench/shell"]
    return serving(host, outside, "zone", command, lambda: sum(
        count for name, count in read_counters(host).items() if name.startswith("exits")))


@contextlib.contextmanager
def kvm(host: Host, outside: Shell, memory_mib: int) -> Iterator[Sandbox]:
    def count_exits() -> int:
        return int(host.check("unshare", "--mount", "sh", "-ec",
                              "mount -t debugfs debug /mnt; cat /mnt/kvm/exits").text)

    disk, socket = f"{WORK}/microvm.disk", f"{WORK}/virtiofs.socket"
    forwards = "".join(f",hostfwd=tcp:127.0.0.1:{port}-:{port}" for port in ports("microvm"))
    command = [*microvm.command(memory_mib, "/bench/microvm-init", cpus=2),
               *microvm.shareable_memory(host, memory_mib),
               "-drive", f"if=none,id=work,format=raw,file={disk}",
               "-device", "virtio-blk-device,drive=work",
               "-netdev", f"user,id=net,ipv6=off{forwards}",
               "-device", "virtio-net-device,netdev=net",
               "-chardev", f"socket,id=host,path={socket}",
               "-device", "vhost-user-fs-device,chardev=host,tag=host"]
    host.sh(f"rm -f {disk} {socket}; mkfs.ext4 -q {disk} 1g")
    with host.popen("sh", "-c", f"exec {VIRTIOFSD} --socket-path={socket}") as server:
        try:
            host.wait_for(f"[ -S {socket} ]")
            with serving(host, outside, "microvm", command, count_exits) as sandbox:
                yield sandbox
        finally:
            server.kill()


def runc(host: Host, outside: Shell) -> contextlib.AbstractContextManager[Sandbox]:
    """On the host's own network, which is as fast as a container gets."""
    host.check("mkdir", "-p", f"{WORK}/container")
    config = containers.default_config(host, "/bench/shell")
    config["root"]["path"] = ROOT
    config["linux"]["namespaces"].remove({"type": "network"})
    config["mounts"] += [
        {"destination": "/tmp", "type": "tmpfs", "source": "tmp"},
        {"destination": "/work", "source": f"{WORK}/container", "options": ["bind"]},
        {"destination": "/host", "source": REPOSITORY, "options": ["bind"]}]
    return serving(host, outside, "container", containers.command(host, "runc", config))
