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
RACY_FUNCTION = "cpu_clear_ignne"
RETURN = b"\xc3"
UEFI_FIRMWARE = "/usr/share/ovmf/OVMF.fd"
MONITOR_PROMPT = b"(qemu) "
TELLING_LINE = re.compile(r"^(?:[ER]IP=|LVTT\b|Timer|ISR|IRR|APR).*", re.MULTILINE)


def drivers(machine: Machine) -> list[str]:
    return ["virtio_blk", "virtio_net", *(["9pnet_virtio", "9p"] if machine.share else [])]


def kernel_arguments() -> list[str]:
    return ["earlyprintk=ttyS0"]


def installation() -> Path:
    """The root of the machine's own QEMU if that is new enough, or else of one in the cache."""
    if (own := Path("/usr/bin") / PROGRAM).exists():
        version = re.search(rb"version (\d+)", tools.run(own, "--version"))
        if version and int(version[1]) >= MIN_VERSION:
            return Path("/")

    def unpack(path: Path) -> None:
        tools.announce(f"fetching QEMU from Debian's backports (kept in {cache.folder()})")
        debian.unpack_backports(BACKPORTS, path)

    return cache.cached("qemu", (MIN_VERSION, BACKPORTS), unpack)


def without_ignne_race(original: Path) -> Path:
    """A folder with a copy of the program, or with none if it cannot be mended.

    At each FXRSTOR or XRSTOR on any CPU, cpu_clear_ignne() rewrites, with no lock, the word in
    which CPU 0 notes that it is in a guest. Only DOS needs that function, so the copy's is empty.
    """
    def mend(folder: Path) -> None:
        folder.mkdir()
        listing = tools.run("objdump", "-F", f"--disassemble={RACY_FUNCTION}", original).decode()
        if found := re.search(rf"<{RACY_FUNCTION}\b.*> \(File Offset: (0x\w+)\):", listing):
            with open(shutil.copy(original, folder), "r+b") as copy:
                copy.seek(int(found[1], 16))
                copy.write(RETURN)

    status = original.stat()
    return cache.cached("qemu-mended", (str(original), status.st_size, status.st_mtime), mend)


def program(accel: str) -> list[str]:
    root = installation()
    path = root / "usr/bin" / PROGRAM
    if accel == "tcg" and (mended := without_ignne_race(path) / PROGRAM).exists():
        path = mended
    elif accel == "tcg":
        accel = "tcg,thread=single"
    # Most of QEMU's time goes on a hash table in its heap, which large pages make cheaper.
    return ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1",
            f"QEMU_MODULE_DIR={root}/usr/lib/x86_64-linux-gnu/qemu", str(path),
            "-L", f"{root}/usr/share/qemu", "-L", f"{root}/usr/share/seabios", "-accel", accel]


def secure_firmware(variables: str) -> list[str]:
    """A machine whose UEFI has one of OVMF's sets of keys, and forgets changes when QEMU ends."""
    drive = "if=pflash,format=raw,file=/usr/share/OVMF"
    return ["-M", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on",
            "-drive", f"{drive}/OVMF_CODE_4M.secboot.fd,readonly=on",
            "-drive", f"{drive}/{variables},snapshot=on"]


def topology(machine: Machine) -> list[str]:
    if not machine.numa:
        return ["-smp", str(machine.cpus)]
    # Linux objects to a cache that spans nodes, so no socket may.
    sockets = machine.cpus if machine.cpus % machine.numa else machine.numa
    options = ["-smp", f"{machine.cpus},sockets={sockets}"]
    # As on real machines, no large page spans nodes. The last node takes what is left.
    share_mib = machine.memory_mib // machine.numa // 2 * 2
    for node in range(machine.numa):
        first, end = (machine.cpus * edge // machine.numa for edge in (node, node + 1))
        mib = share_mib if node < machine.numa - 1 else machine.memory_mib - node * share_mib
        options += ["-object", f"memory-backend-ram,id=node{node},size={mib}M",
                    "-numa", f"node,nodeid={node},memdev=node{node},cpus={first}-{end - 1}"]
    return options


def share_options(folder: str, tag: str) -> list[str]:
    path = folder.replace(",", ",,")
    return ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none"]


def machine_options(machine: Machine, state: State, address: str) -> list[str]:
    """Connections to the address, which is HOST:PORT, reach dom0's server."""
    model = machine.cpu_model or ("max,la57=off" if machine.accel == "tcg" else "host")
    restrict = "off" if machine.online else "on"
    options = [
        "-nodefaults", "-no-user-config", "-display", "none",
        "-no-reboot", "-M", "q35", "-cpu", model,
        *topology(machine), "-m", str(machine.memory_mib),
        "-serial", f"file:{state.serial_log.name}",
        "-drive", f"if=none,id=boot,format=raw,media=cdrom,file={state.boot_cd.name}",
        "-device", "ide-cd,drive=boot,bootindex=0",
        "-drive", f"if=virtio,format=raw,cache=unsafe,discard=unmap,file={state.disk.name}",
        "-netdev", f"user,id=net,restrict={restrict},hostfwd=tcp:{address}-:{SERVER_PORT}",
        "-device", "virtio-net-pci,netdev=net,romfile=",
    ]
    if machine.firmware == "uefi":
        options += ["-bios", UEFI_FIRMWARE]
    if machine.share:
        options += share_options(machine.share, "share")
    if machine.gdb:
        options += ["-S"]
    return options + shlex.split(machine.emulator_args)


def prepare(machine: Machine, state: State, port: int) -> list[str]:
    """Returns the command line, to be run in the state folder."""
    return [*program(machine.accel),
            "-monitor", f"unix:{state.monitor.name},server=on,wait=off",
            "-gdb", f"unix:{state.gdb.name},server=on,wait=off",
            *machine_options(machine, state, f"127.0.0.1:{port}")]


def ask_monitor(state: State, question: str) -> str:
    machine = state.running_instance().machine
    if machine.on_bochs:
        raise LabError("only QEMU has a monitor; Bochs writes to emulator.log")
    # A socket's address is short, and the folder's path may not be.
    with contextlib.chdir(state.folder), socket.socket(socket.AF_UNIX) as monitor:
        monitor.settimeout(30)
        monitor.connect(state.monitor.name)
        if machine.has_outer_lab:
            # A serial line tells QEMU of no connection, so the first prompt must be asked for.
            monitor.sendall(b"\n")
        monitor.sendall(question.encode() + b"\n")
        said = b""
        while said.count(MONITOR_PROMPT) < 2 and (data := monitor.recv(65536)):
            said += data
    echo_and_answer = said.split(MONITOR_PROMPT)[1]
    return echo_and_answer.partition(b"\n")[2].decode().replace("\r", "")


def describe_cpus(state: State, machine: Machine) -> str:
    """Where each CPU is and which interrupts it awaits, which a hung kernel cannot say."""
    lines = []
    # Backwards, to leave the monitor with its first CPU.
    for cpu in reversed(range(machine.cpus)):
        said = "".join(ask_monitor(state, question)
                       for question in (f"cpu {cpu}", "info registers", "info lapic"))
        lines += [f"CPU {cpu}: {' '.join(line.split())}" for line in TELLING_LINE.findall(said)]
    return "\n".join(lines)
