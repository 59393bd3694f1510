"""The signed image, under firmware that trusts one key. test_install.py has shim and GRUB too."""
import shutil
import subprocess

import pytest

import packages
from alcove_lab import debian, dom0_kernel, power, qemu, tools

TEST_KEY = "/usr/share/ovmf/PkKek-1-snakeoil"
INIT = """#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc
mkdir /sys; mount -t sysfs sys /sys; mount -t securityfs none /sys/kernel/security
echo "seen: $(cat /sys/kernel/security/lockdown) $(cat /proc/cmdline)"
reboot -f
"""


@pytest.fixture(scope="module")
def image(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("signed")
    for name in "bin", "proc":
        (folder / "tree" / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "tree/bin")
    (folder / "tree/init").write_text(INIT)
    (folder / "tree/init").chmod(0o755)
    (folder / "initrd").write_bytes(dom0_kernel.pack_initramfs(folder / "tree"))
    tools.run("openssl", "rsa", "-passin", "pass:snakeoil", "-in", f"{TEST_KEY}.key",
              "-out", folder / "key")
    tools.run("openssl", "x509", "-in", f"{TEST_KEY}.pem", "-outform", "DER",
              "-out", folder / "der")
    tools.run(packages.SOURCE / "dom0-agent/packaging/boot/sign-image", folder / "alcove.efi",
              build / "alcove-stub.efi", build / "alcove.elf", "dom0_mem=600M",
              dom0_kernel.of(debian.own_suite()).bzimage,
              'console=ttyS0 panic=-1 cryptomgr.notests word="a b"', folder / "initrd",
              folder / "key", folder / "der")
    return (folder / "alcove.efi").read_bytes()


def console_of(image, folder, until, variables="OVMF_VARS_4M.snakeoil.fd"):
    (folder / "disk/EFI/BOOT").mkdir(parents=True)
    (folder / "disk/EFI/BOOT/BOOTX64.EFI").write_bytes(image)
    command = ["timeout", "300", *qemu.program("tcg"), "-nodefaults", "-display", "none",
               "-m", "2G", "-cpu", "max,la57=off", "-no-reboot", "-serial", "stdio",
               *qemu.secure_firmware(variables),
               "-drive", "if=virtio,format=raw,readonly=on,file=fat:disk"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          errors="replace") as emulator:
        said = ""
        while until not in said and (line := emulator.stdout.readline()):
            said += line
        emulator.terminate()
    assert until in said, power.tail(said)
    return said


def test_the_image_boots_with_its_command_lines_and_dom0_locked_down(image, tmp_path):
    said = console_of(image, tmp_path, "seen: ")
    assert "started by UEFI" in said and "which may lend 13" in said
    assert "seen: none [integrity]" in said and 'word="a b"' in said.splitlines()[-1]


def test_without_secure_boot_nothing_is_locked_down(image, tmp_path):
    assert "seen: [none]" in console_of(image, tmp_path, "seen: ", "OVMF_VARS_4M.fd")


@pytest.mark.parametrize("section", [".hyper", ".hyperop", ".dom0", ".dom0op", ".dom0rd"])
def test_the_signature_covers_each_part(image, section, tmp_path):
    def verifies(data):
        (tmp_path / "image").write_bytes(data)
        return subprocess.run(["sbverify", "--cert", f"{TEST_KEY}.pem", tmp_path / "image"],
                              capture_output=True, timeout=60).returncode == 0

    assert verifies(image)
    assert not verifies(packages.with_a_byte_changed(image, section))


def test_the_firmware_refuses_a_changed_image(image, tmp_path):
    said = console_of(packages.with_a_byte_changed(image, ".hyper"), tmp_path, "Access Denied")
    assert "alcove:" not in said
