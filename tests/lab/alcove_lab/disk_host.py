"""An emulated host that boots from a disk of its own, and is reached over SSH as a real one is."""
import re
import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from . import cache, power, qemu, tools
from .channel import Result
from .errors import LabError

COMMAND_TIMEOUT = 600
BOOT_TIMEOUT = 900
PROBE_TIMEOUT = 60
LOGGED_CHARACTERS = 20000
BOOT_ID = "/proc/sys/kernel/random/boot_id"


def ssh_key() -> Path:
    """The private key. The public one has ".pub" after that name."""
    def make(folder: Path) -> None:
        folder.mkdir()
        tools.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / "key")

    return cache.cached("ssh-key", "ed25519", make) / "key"


class DiskHost:
    """Runs until close(), through any resets. The disk's file stays as it is."""

    def __init__(self, disk: Path, firmware: str, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.serial_log = logs / "serial.log"
        self.command_log = logs / "commands.log"
        self.screenshot = logs / "screen.ppm"
        self.serial_log.write_bytes(b"")
        self.command_log.write_bytes(b"")
        self._port = power.free_port()
        self._started = time.monotonic()
        self._mark = 0
        self._emulator_log = logs / "emulator.log"
        with open(self._emulator_log, "wb") as log:
            self._emulator = subprocess.Popen(self._qemu_command(disk, firmware), cwd=logs,
                                              stdin=subprocess.PIPE, stdout=log, stderr=log)

    def close(self) -> None:
        self._emulator.kill()
        self._emulator.communicate()

    def run(self, script: str, stdin: bytes = b"", timeout: float = COMMAND_TIMEOUT) -> Result:
        """Runs a bash script as root. The code is 255 if the host cannot be reached."""
        options = ["BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=no",
                   "UserKnownHostsFile=/dev/null", "LogLevel=ERROR", "ConnectTimeout=30",
                   "KexAlgorithms=curve25519-sha256"]
        command = [tools.find("ssh"), "-F", "none", "-i", str(ssh_key()), "-p", str(self._port),
                   *(f"-o{option}" for option in options), "root@127.0.0.1",
                   f"set -euo pipefail; {script}"]
        self._note(f"$ {script}\n")
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)
            result = Result(done.returncode, done.stdout, done.stderr)
        except subprocess.TimeoutExpired as late:
            result = Result(255, late.stdout or b"", (late.stderr or b"") + b"\n(timed out)\n")
        said = (result.stdout + result.stderr).decode(errors="replace")
        self._note(f"exit code {result.code}\n{said[-LOGGED_CHARACTERS:]}\n")
        return result

    def sh(self, script: str, stdin: bytes = b"", timeout: float = COMMAND_TIMEOUT) -> str:
        """Like run(), for a script that must succeed. Returns stdout without its last newline."""
        result = self.run(script, stdin, timeout)
        if result.code != 0:
            said = (result.stdout + result.stderr).decode(errors="replace")
            raise LabError(f"'{script}' exited with {result.code}:\n{power.tail(said)}")
        return result.text

    def put(self, source: Path, path: str) -> None:
        self.sh(f"install -DT -m644 /dev/stdin {shlex.quote(path)}", source.read_bytes())

    def wait_for(self, script: str) -> None:
        """Waits, through boots, until a script succeeds."""
        self._wait_until(lambda: self.run(script, timeout=PROBE_TIMEOUT).code == 0, script)

    def begin_reboot(self) -> str:
        """Returns a script that succeeds in any later boot. console() starts afresh."""
        boot_id = self.sh(f"cat {BOOT_ID}")
        self._mark = self.serial_log.stat().st_size
        # The connection may end before the answer comes.
        self.run("systemctl reboot", timeout=PROBE_TIMEOUT)
        return f"grep -qvx {boot_id} {BOOT_ID}"

    def reboot(self) -> None:
        self.wait_for(self.begin_reboot())

    def power_off(self) -> None:
        self.run("systemctl poweroff", timeout=PROBE_TIMEOUT)
        if self._emulator.wait(BOOT_TIMEOUT) != 0:
            raise LabError(f"the emulator failed: see {self._emulator_log}")

    def console(self) -> str:
        """What the serial port has said since the last reboot was asked for."""
        return self.serial_log.read_bytes()[self._mark:].decode(errors="replace").replace("\r", "")

    def wait_for_console(self, text: str) -> None:
        self._wait_until(lambda: text in self.console(), f"'{text}' on the console")

    def capture_screen(self) -> list[bytes]:
        """The lines of the screen, with the red part of each pixel."""
        def complete_lines() -> list[bytes]:
            data = self.screenshot.read_bytes()
            header = re.match(rb"P6\s(\d+)\s(\d+)\s255\s", data)
            if not header or len(data) < header.end() + 3 * int(header[1]) * int(header[2]):
                return []
            reds, width = data[header.end()::3], int(header[1])
            return [reds[start:start + width] for start in range(0, len(reds), width)]

        self.screenshot.write_bytes(b"")
        self._tell_monitor(f"screendump {self.screenshot.name}")
        self._wait_until(lambda: bool(complete_lines()), "a picture of the screen")
        return complete_lines()

    def press(self, keys: list[str]) -> None:
        """The keys have QEMU's names. console() starts afresh."""
        self._mark = self.serial_log.stat().st_size
        for key in keys:
            self._tell_monitor(f"sendkey {key}")

    def _tell_monitor(self, command: str) -> None:
        assert self._emulator.stdin
        self._emulator.stdin.write(f"{command}\n".encode())
        self._emulator.stdin.flush()

    def _qemu_command(self, disk: Path, firmware: str) -> list[str]:
        file = str(disk.absolute()).replace(",", ",,")
        return [
            *qemu.program("tcg"), "-nodefaults", "-no-user-config", "-display", "none",
            "-M", "q35", "-cpu", "max,la57=off", "-smp", "2", "-m", "4096", "-device", "VGA",
            "-serial", f"file:{self.serial_log.name}", "-monitor", "stdio",
            "-drive", f"if=none,id=disk,format=raw,snapshot=on,file={file}",
            "-device", "virtio-blk-pci,drive=disk,bootindex=0",
            "-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{self._port}-:22",
            "-device", "virtio-net-pci,netdev=net,romfile=",
            *(["-bios", qemu.UEFI_FIRMWARE] if firmware == "uefi" else []),
            *(qemu.secure_firmware("OVMF_VARS_4M.ms.fd") if firmware == "secure" else []),
        ]

    def _note(self, text: str) -> None:
        with open(self.command_log, "a") as log:
            log.write(f"[{time.monotonic() - self._started:.0f} s] {text}")

    def _wait_until(self, is_done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + BOOT_TIMEOUT
        while not is_done():
            if self._emulator.poll() is not None:
                raise LabError(f"the emulator ended:\n{self._emulator_log.read_text()}")
            if "Kernel panic - " in self.console() or time.monotonic() > deadline:
                raise LabError(f"gave up waiting for {what}; {self.serial_log} ends:\n"
                               + power.tail(self.console()))
            time.sleep(0.5)
