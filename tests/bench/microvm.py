"""The peer: QEMU's microvm under KVM, with the zone kernel and as little else as will boot."""
import tempfile
from pathlib import Path

from alcove_lab import tools
from alcove_lab.channel import put_command
from alcove_lab.client import Lab
from alcove_lab.host import Host

from .hosts import WORK, has_program

ROOT_DISK, KERNEL = f"{WORK}/root.squashfs", f"{WORK}/kernel"
MEMORY, STATE, MONITOR = (f"{WORK}/microvm.{part}" for part in ("memory", "state", "monitor"))
QEMU = "qemu-system-x86_64"
SAVE = Path(__file__).parent / "dom0/save_microvm.py"
MACHINE = "microvm,acpi=off,x-option-roms=off,pit=off,pic=off,rtc=off,isa-serial=off"
# Whatever shortens the boot of a zone belongs here too.
KERNEL_ARGUMENTS = ("console=hvc0 loglevel=0 root=/dev/vda rootfstype=squashfs ro "
                    "reboot=t panic=-1 tsc=reliable no_timer_check noreplace-smp "
                    "8250.nr_uarts=0 rcupdate.rcu_expedited=1 virtio_net.napi_tx=0")


def load_kvm(host: Host) -> bool:
    """False if the host cannot run this peer."""
    if host.run("sh", "-c", "modprobe kvm_amd || modprobe kvm_intel").code:
        tools.announce("leaving out KVM, which this host does not offer")
        return False
    host.put(host.build / "zone-kernel", KERNEL)
    return has_program(host, QEMU)


def write_root_disk(host: Host, layer: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        disk = Path(folder) / "root"
        tools.run("sqfstar", "-comp", "lz4", disk, stdin=layer)
        host.check(*put_command(ROOT_DISK, 0o644), stdin=disk.read_bytes(), timeout=900)


def shareable_memory(host: Host, memory_mib: int) -> list[str]:
    """For virtiofsd. Such memory has no large pages by default, which would be unfair to KVM."""
    if isinstance(host, Lab):
        host.sh("echo advise > /sys/kernel/mm/transparent_hugepage/shmem_enabled")
    return ["-object", f"memory-backend-memfd,id=ram,size={memory_mib}M,share=on",
            "-machine", "memory-backend=ram"]


def snapshot(host: Host, memory_mib: int, *workload: str) -> list[str]:
    """Saves a booted guest that runs the workload on a line of input, and returns how to resume it.

    Its memory stays in a file that is mapped privately, so a restore reads only what it touches.
    """
    script = f'"stty -echo; echo ready; read line; exec {" ".join(workload)}"'

    def with_memory(share: str) -> list[str]:
        backend = f"memory-backend-file,id=ram,size={memory_mib}M,mem-path={MEMORY},share={share}"
        return [*command(memory_mib, "sh", "-c", script), "-object", backend,
                "-machine", "memory-backend=ram"]

    host.check("python3", "-c", SAVE.read_text(), "devices", STATE, *with_memory("on"))
    # The monitor reads its commands from a file, which needs no second process.
    host.write(f"{MONITOR}.out", b"")
    host.write(f"{MONITOR}.in", b"migrate_set_capability x-ignore-shared on\n"
               + f'migrate_incoming "exec:cat {STATE}"\n'.encode())
    return [*with_memory("off"), "-incoming", "defer", "-monitor", f"pipe:{MONITOR}"]


def command(memory_mib: int, *workload: str, cpus: int = 1) -> list[str]:
    """The workload is process 1. Its exit panics the kernel, which ends QEMU at once."""
    program, *arguments = workload
    return [
        QEMU, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
        "-accel", "kvm", "-cpu", "host", "-M", MACHINE, "-smp", str(cpus), "-m", str(memory_mib),
        "-kernel", KERNEL, "-global", "virtio-mmio.force-legacy=false",
        # No "--" before the arguments: QEMU adds the devices' addresses at the end.
        "-append", f"{KERNEL_ARGUMENTS} init={Path('/bin', program)} {' '.join(arguments)}",
        "-drive", f"if=none,id=root,format=raw,readonly=on,file={ROOT_DISK}",
        "-device", "virtio-blk-device,drive=root",
        "-chardev", "stdio,id=console", "-device", "virtio-serial-device,max_ports=1",
        "-device", "virtconsole,chardev=console",
    ]
