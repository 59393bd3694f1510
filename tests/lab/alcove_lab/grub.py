"""The CD that the emulated machine boots from."""
import shutil
import tempfile
from pathlib import Path

from . import dom0_kernel, tools
from .machine import Machine

KERNEL_ARGUMENTS = ["console=ttyS0,115200", "oops=panic", "no_timer_check", "cryptomgr.notests"]


def menu(machine: Machine, emulator_arguments: list[str]) -> str:
    kernel = " ".join(["/vmlinuz", *KERNEL_ARGUMENTS, *emulator_arguments, machine.kernel_args])
    if machine.plain:
        entry = [f"linux {kernel}", "initrd /initrd"]
    else:
        entry = [f"multiboot2 /alcove.elf {machine.hypervisor_args}", f"module2 {kernel}",
                 "module2 --nounzip /initrd"]
    return "\n".join(["serial --speed=115200", "terminfo serial dumb", "terminal_output serial",
                      *entry, "boot", ""])


def make_cd(path: Path, machine: Machine, hypervisor: Path, drivers: list[str],
            emulator_arguments: list[str]) -> None:
    platform = "x86_64-efi" if machine.firmware == "uefi" else "i386-pc"
    kernel = dom0_kernel.of(machine.suite)
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name)
        (tree / "boot/grub").mkdir(parents=True)
        (tree / "boot/grub/grub.cfg").write_text(menu(machine, emulator_arguments))
        shutil.copy(kernel.bzimage, tree / "vmlinuz")
        shutil.copy(dom0_kernel.initramfs(kernel, drivers), tree / "initrd")
        if not machine.plain:
            shutil.copy(hypervisor, tree / "alcove.elf")
        tools.run("grub-mkrescue", f"--directory=/usr/lib/grub/{platform}", "--fonts=",
                  "--locales=", "--themes=", "-o", path, tree)
