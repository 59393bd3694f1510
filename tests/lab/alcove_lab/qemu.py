"""QEMU: emulated AMD-V, or either vendor through nested KVM."""
import contextlib
import re
import shlex
import shutil
import socket
from pathlib import Path

from . import cache, debian, tools
from .errors import LabError
from .machine import Machine
from .state import SERVER_PORT, State

PROGRAM = "qemu-system-x86_64"
# With two CPUs, Debian 12's own 7.2 crashes Linux when the kernel patches its code.
MIN_VERSION = 10
BACKPORTS = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"]
UEFI_FIRMWARE = "/usr/share/ovmf/OVMF.fd"
MONITOR_PROMPT = b"(qemu) "


def drivers(machine: Machine) -> list[str]:
    return ["virtio_blk", "virtio_net", *(["9pnet_virtio", "9p"] if machine.share else [])]


def kernel_arguments() -> list[str]:
    return ["earlyprintk=ttyS0"]


def program() -> list[str]:
    """The machine's own QEMU if that is new enough, or else one unpacked in the cache."""
    if shutil.which(PROGRAM):
        version = re.search(rb"version (\d+)", tools.run(PROGRAM, "--version"))
        if version and int(version[1]) >= MIN_VERSION:
            return [PROGRAM]

    def unpack(path: Path) -> None:
        tools.announce(f"fetching QEMU from Debian's backports (kept in {cache.folder()})")
        debian.unpack_backports(BACKPORTS, path)

    root = cache.cached("qemu", (MIN_VERSION, BACKPORTS), unpack)
    return ["env", f"QEMU_MODULE_DIR={root}/usr/lib/x86_64-linux-gnu/qemu",
            f"{root}/usr/bin/{PROGRAM}",
            "-L", f"{root}/usr/share/qemu", "-L", f"{root}/usr/share/seabios"]


def prepare(machine: Machine, state: State, port: int) -> list[str]:
    """Returns the command line, to be run in the state folder."""
    model = machine.cpu_model or ("host" if machine.accel == "kvm" else "max,la57=off")
    restrict = "off" if machine.online else "on"
    command = [
        *program(), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
        "-accel", machine.accel, "-M", "q35", "-cpu", model,
        "-smp", str(machine.cpus), "-m", str(machine.memory_mib),
        "-serial", f"file:{state.serial_log.name}",
        "-monitor", f"unix:{state.monitor.name},server=on,wait=off",
        "-gdb", f"unix:{state.gdb.name},server=on,wait=off",
        "-drive", f"if=none,id=boot,format=raw,media=cdrom,file={state.boot_cd.name}",
        "-device", "ide-cd,drive=boot,bootindex=0",
        "-drive", f"if=virtio,format=raw,cache=unsafe,discard=unmap,file={state.disk.name}",
        "-netdev", f"user,id=net,restrict={restrict},hostfwd=tcp:127.0.0.1:{port}-:{SERVER_PORT}",
        "-device", "virtio-net-pci,netdev=net,romfile=",
    ]
    if machine.firmware == "uefi":
        command += ["-bios", UEFI_FIRMWARE]
    if machine.share:
        path = machine.share.replace(",", ",,")
        command += ["-virtfs", f"local,path={path},mount_tag=share,security_model=none"]
    if machine.gdb:
        command += ["-S"]
    return command + shlex.split(machine.emulator_args)


def ask_monitor(state: State, question: str) -> str:
    if state.running_instance().machine.on_bochs:
        raise LabError("only QEMU has a monitor; Bochs writes to emulator.log")
    # A socket's address is short, and the folder's path may not be.
    with contextlib.chdir(state.folder), socket.socket(socket.AF_UNIX) as monitor:
        monitor.settimeout(30)
        monitor.connect(state.monitor.name)
        monitor.sendall(question.encode() + b"\n")
        said = b""
        while said.count(MONITOR_PROMPT) < 2 and (data := monitor.recv(65536)):
            said += data
    echo_and_answer = said.split(MONITOR_PROMPT)[1]
    return echo_and_answer.partition(b"\n")[2].decode().replace("\r", "")
