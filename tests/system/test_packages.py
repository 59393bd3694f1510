"""What is installed, and how alcove-boot judges a boot. No emulator: test_install.py has that."""
import gzip
import os
import platform
import subprocess

import pytest

import packages
from alcove_lab import tools
from test_guests import ENDINGS

ALCOVE_BOOT = packages.SOURCE / "dom0-agent/packaging/boot/alcove-boot"


def test_make_install_takes_every_program_to_the_prefix(build, tmp_path):
    packages.make(build, "install", f"DESTDIR={tmp_path}", "PREFIX=/opt/alcove")
    prefix = tmp_path / "opt/alcove"
    installed = {path.name for path in [*prefix.glob("bin/*"), *prefix.glob("lib/alcove/*")]}
    assert {path.name for path in build.glob("bin/alcove*")} - installed == {"alcove-lab"}
    assert {path.name for path in tmp_path.iterdir()} == {"boot", "etc", "opt", "usr"}
    shipped = {path.name for path in prefix.glob("lib/alcove/guests/*")}
    assert shipped == {"run-guest", "guests.json", "image.tar", "neighbour.bin",
                       *(f"{name}.bin" for name in ENDINGS)}
    unit = (prefix / "lib/systemd/system/alcove-agent.service").read_text()
    assert "ExecStart=/opt/alcove/lib/alcove/alcove-agent\n" in unit
    assert b"\\-\\-allow" in (prefix / "share/man/man1/alcove.1").read_bytes()


@pytest.mark.slow
def test_the_command_installs_without_the_rest(build, tmp_path):
    package = packages.built(build)["alcove-cli"]
    needs = tools.run("dpkg-deb", "-f", package, "Depends").decode().split(",")
    assert {each.split()[0] for each in needs} == {"libc6", "libcjson1"}
    tools.run("dpkg-deb", "-x", package, tmp_path)
    assert b"mcp" in tools.run(tmp_path / "usr/bin/alcove", "--help")


@pytest.mark.slow
def test_a_package_is_an_upgrade_over_those_of_an_earlier_debian(build, tmp_path):
    release = platform.freedesktop_os_release()
    package = packages.built(build)["alcove-dkms"]
    version = tools.run("dpkg-deb", "-f", package, "Version").decode().strip()
    source_version = version.partition("+")[0]
    for older in source_version, f"{source_version}+deb{int(release['VERSION_ID']) - 1}":
        tools.run("dpkg", "--compare-versions", version, "gt", older)
    tools.run("dpkg-deb", "--raw-extract", package, tmp_path / "tree")
    changelog = (tmp_path / "tree/usr/share/doc/alcove-dkms/changelog.gz").read_bytes()
    assert f"({version}) {release['VERSION_CODENAME']};" in gzip.decompress(changelog).decode()
    # DKMS finds the source by the version that it is told.
    assert f" alcove {source_version} " in (tmp_path / "tree/DEBIAN/postinst").read_text()
    assert (tmp_path / f"tree/usr/src/alcove-{source_version}/dkms.conf").exists()


@pytest.mark.slow
def test_lintian_finds_no_errors(build):
    tools.run("lintian", "--fail-on", "error", *packages.built(build).values())


class System:
    """A scratch root for alcove-boot, with stand-ins for the programs that would act on a host."""

    def __init__(self, root):
        self.root = root
        self.environment = root / "boot/grub/grubenv"
        self.write("boot/grub/grub.cfg", "menuentry 'Alcove' --id alcove {\n")
        self.write("etc/default/alcove", "ALCOVE_BOOT_TIMEOUT=0\n")
        self.write("var/log/alcove-boot.log", "")
        self.write("proc/cmdline", "ro\n")
        self.write("usr/lib/alcove-boot/secure-boot.sh",
                   ALCOVE_BOOT.with_name("secure-boot.sh").read_text())
        for name in ("alcove", "dmesg", "grub-probe", "modprobe"):
            self.stand_in(name, "true")
        self.stand_in("journalctl", "echo last words")
        self.stand_in("systemctl", f"touch {root}/$1")
        tools.run("grub-editenv", self.environment, "set", "saved_entry=other")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def stand_in(self, name, script):
        self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n")
        (self.root / "bin" / name).chmod(0o755)

    def run(self, *arguments):
        settings = {"ALCOVE_SYSTEM_ROOT": self.root, "PATH": f"{self.root}/bin:{os.defpath}"}
        return subprocess.run([ALCOVE_BOOT, *arguments], env=settings, text=True, timeout=60,
                              capture_output=True)

    def boot(self, state, on_alcove):
        tools.run("grub-editenv", self.environment, "set", f"alcove_state_v1={state}")
        self.write("proc/cmdline", "ro alcove_dom0=yes\n" if on_alcove else "ro\n")
        assert self.run("settle").returncode == 0
        return self.run("status").stdout


@pytest.fixture
def system(tmp_path):
    return System(tmp_path)


def test_try_and_off_leave_the_rest_of_the_environment(system):
    before = system.environment.read_bytes()
    assert system.run("try").returncode == 0
    assert "on trial" in system.run("status").stdout
    system.run("off")
    system.run("renew")
    assert system.environment.read_bytes() == before


@pytest.mark.parametrize("program, script, message", [
    ("alcove", "false", "mend the failures"),
    ("grub-probe", "echo lvm", "could not fall back"),
])
def test_a_host_that_is_not_ready_gets_no_try(system, program, script, message):
    system.stand_in(program, script)
    result = system.run("try")
    assert result.returncode == 1 and message in result.stderr
    assert system.run("status").stdout.endswith("Next boot: plain Linux\n")


@pytest.mark.parametrize("bits, shim, key, message", [
    (32, "1.51+16.1-2", "is already enrolled", "64-bit UEFI"),
    (64, "1.44~1+deb12u1+15.8-1~deb12u1", "is already enrolled", "shim 16"),
    (64, "1.51+16.1-2", "is not enrolled", "mokutil --import /own.der"),
    (64, "1.51+16.1-2", "is already enrolled", "no signed image"),
])
def test_secure_boot_that_cannot_work_gets_no_try(system, bits, shim, key, message):
    system.write("sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c",
                 "\6\0\0\0\1")
    system.write("sys/firmware/efi/fw_platform_size", f"{bits}\n")
    system.write("own.der", "")
    system.write("etc/dkms/framework.conf", f"mok_certificate={system.root}/own.der\n")
    system.stand_in("dpkg-query", f"echo {shim}")
    system.stand_in("mokutil", f"echo $2 {key}")
    system.stand_in("update-grub", "true")
    result = system.run("try")
    assert result.returncode == 1 and message in result.stderr.replace(str(system.root), "")
    assert system.run("status").stdout.endswith("Next boot: plain Linux\n")


def test_an_agent_that_answers_makes_alcove_the_default(system):
    assert system.boot("started", on_alcove=True) == "Running: Alcove\nNext boot: Alcove\n"
    assert not (system.root / "reboot").exists()
    system.write("boot/grub/grub.cfg", "")
    assert "Next boot: plain Linux, since GRUB has no entry" in system.run("status").stdout


@pytest.mark.parametrize("state, on_alcove, reason", [
    ("started", True, "did not answer within 0 seconds.\nlast words"),
    ("started", False, "The hypervisor or dom0's kernel stopped"),
    ("unloadable", False, "GRUB could not load"),
])
def test_a_failed_boot_is_explained_and_not_repeated(system, state, on_alcove, reason):
    system.stand_in("alcove", "false")
    status = system.boot(state, on_alcove)
    assert "Next boot: plain Linux, until" in status and reason in status
    assert (system.root / "reboot").exists() == on_alcove
    system.run("renew")
    assert "on trial" in system.run("status").stdout
