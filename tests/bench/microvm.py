"""The peer: QEMU's microvm under KVM, with the zone kernel and as little else as will boot."""
import tempfile
from pathlib import Path

from alcove_lab import tools
from alcove_lab.client import Lab

ROOT_DISK = "/var/tmp/busybox.squashfs"
MEMORY, STATE = "/var/tmp/microvm.memory", "/var/tmp/microvm.state"
MONITOR = "/var/tmp/microvm.monitor"
SAVE = Path(__file__).parent / "dom0/save_microvm.py"
MACHINE = "microvm,acpi=off,x-option-roms=off,pit=off,pic=off,rtc=off,isa-serial=off"
# Whatever shortens the boot of a zone belongs here too.
KERNEL_ARGUMENTS = ("console=hvc0 loglevel=0 root=/dev/vda rootfstype=squashfs ro "
                    "reboot=t panic=-1 tsc=reliable no_timer_check noreplace-smp "
                    "8250.nr_uarts=0 rcupdate.rcu_expedited=1 virtio_net.napi_tx=0")


def prepare(lab: Lab, layer: bytes) -> None:
    """Loads KVM, and makes the guest's disk from an image's one layer."""
    lab.sh("modprobe kvm_amd 2>/dev/null || modprobe kvm_intel")
    with tempfile.TemporaryDirectory() as folder:
        disk = Path(folder) / "root"
        tools.run("sqfstar", "-comp", "lz4", disk, stdin=layer)
        lab.put(disk, ROOT_DISK)


def snapshot(lab: Lab, memory_mib: int, *workload: str) -> list[str]:
    """Saves a booted guest that runs the workload on a line of input, and returns how to resume it.

    Its memory stays in a file that is mapped privately, so a restore reads only what it touches.
    """
    script = f'"stty -echo; echo ready; read line; exec {" ".join(workload)}"'

    def with_memory(share: str) -> list[str]:
        backend = f"memory-backend-file,id=ram,size={memory_mib}M,mem-path={MEMORY},share={share}"
        return [*command(memory_mib, "sh", "-c", script), "-object", backend,
                "-machine", "memory-backend=ram"]

    lab.check("python3", "-c", SAVE.read_text(), STATE, *with_memory("on"))
    # The monitor reads its commands from a file, which needs no second process.
    lab.write(f"{MONITOR}.out", b"")
    lab.write(f"{MONITOR}.in", b"migrate_set_capability x-ignore-shared on\n"
              + f'migrate_incoming "exec:cat {STATE}"\n'.encode())
    return [*with_memory("off"), "-incoming", "defer", "-monitor", f"pipe:{MONITOR}"]


def command(memory_mib: int, *workload: str) -> list[str]:
    """The workload is process 1. Its exit panics the kernel, which ends QEMU at once."""
    program, *arguments = workload
    return [
        "qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
        "-accel", "kvm", "-cpu", "host", "-M", MACHINE, "-smp", "1", "-m", str(memory_mib),
        "-kernel", "/usr/lib/alcove/zone-kernel",
        # No "--" before the arguments: QEMU adds the devices' addresses at the end.
        "-append", f"{KERNEL_ARGUMENTS} init=/bin/{program} {' '.join(arguments)}",
        "-drive", f"if=none,id=root,format=raw,readonly=on,file={ROOT_DISK}",
        "-device", "virtio-blk-device,drive=root",
        "-chardev", "stdio,id=console", "-device", "virtio-serial-device,max_ports=1",
        "-device", "virtconsole,chardev=console",
    ]
