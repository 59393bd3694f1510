"""Starting, restarting and stopping a lab."""
import contextlib
import fcntl
import os
import re
import secrets
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from . import bochs, channel, dom0_disk, grub, outer, product, qemu, tools
from .errors import LabError
from .machine import Machine
from .state import Instance, State, start_time_of

READY = "alcove-lab: dom0 is ready"
# The hypervisor, Linux and GRUB, each giving up. Under UEFI, GRUB goes on without a screen.
FATAL_LINE = re.compile(r"(alcove: stopped: |Kernel panic - |^error: (?!no suitable video)).*\n",
                        re.MULTILINE)
POLL_SECONDS = 0.05


@contextlib.contextmanager
def exclusive(state: State) -> Iterator[None]:
    state.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(state.folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LabError(f"a lab is starting in {state.folder}: wait, or use 'down'") from None
        yield
    finally:
        os.close(folder)


def up(state: State, build: Path, machine: Machine) -> None:
    machine.resolve()
    product.require(build, machine)
    with exclusive(state):
        if (previous := state.load()) and previous.is_running():
            raise LabError(f"a lab is already running in {state.folder}: stop it with 'down', "
                           "or name another folder in ALCOVE_LAB")
        state.discard()
        try:
            state.token.touch(mode=0o600)
            state.token.write_text(secrets.token_hex())
            dom0_disk.create(state.disk, machine.suite, machine.packages)
            boot(state, build, machine, first=True)
        except BaseException:
            if not machine.keep:
                down(state)
            raise


def reboot(state: State, build: Path, sync: bool) -> None:
    """A power cycle that keeps dom0's disk, and takes the build folder's files afresh."""
    with exclusive(state):
        instance = state.load()
        if not instance:
            raise LabError(f"there is no lab in {state.folder}: start one with 'alcove-lab up'")
        product.require(build, instance.machine)
        if sync and instance.is_running():
            channel.check(state, ["sync"], timeout=instance.machine.timeout)
        instance.kill()
        dom0_disk.replay_journal(state.disk)
        boot(state, build, instance.machine, first=False)


def down(state: State) -> None:
    if instance := state.load():
        instance.kill()
    if state.outer.folder.exists():
        down(state.outer)
    state.discard()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def start_emulator(state: State, machine: Machine) -> Instance:
    port = free_port()
    command = (bochs if machine.on_bochs else qemu).prepare(machine, state, port)
    with open(state.emulator_log, "ab") as log:
        process = subprocess.Popen(command, cwd=state.folder, start_new_session=True,
                                   stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    return Instance(machine, port, process.pid, start_time_of(process.pid))


def start_in_outer_lab(state: State, build: Path, machine: Machine) -> Instance:
    try:
        up(state.outer, build, outer.machine_for(machine, state))
    except LabError as error:
        raise LabError(f"in the outer lab (ALCOVE_LAB={state.outer.folder}): {error}") from None
    emulator = state.outer.running_instance()
    port = free_port()
    outer.start_inner(machine, state, port)
    return Instance(machine, port, emulator.pid, emulator.start_time)


def launch(state: State, build: Path, machine: Machine) -> Instance:
    emulator = bochs if machine.on_bochs else qemu
    grub.make_cd(state.boot_cd, machine, build / "alcove.elf", emulator.drivers(machine),
                 emulator.kernel_arguments())
    state.serial_log.write_bytes(b"")
    state.emulator_log.write_bytes(b"")
    instance = (start_in_outer_lab(state, build, machine) if machine.has_outer_lab
                else start_emulator(state, machine))
    state.save(instance)
    return instance


def boot(state: State, build: Path, machine: Machine, first: bool) -> None:
    files = product.files(build, machine)
    dom0_disk.install(state.disk, {**files, "/etc/alcove-lab-token": state.token})
    instance = launch(state, build, machine)
    if machine.gdb:
        tools.announce(f"stopped before the first instruction: target remote {state.gdb}")
        return
    watch = BootWatch(state, instance)
    watch.wait_until_ready()
    if not machine.plain and product.DRIVER in files:
        watch.run("insmod", product.DRIVER)
    if machine.runs_agent:
        watch.run("alcove-lab-agent", "start")
    if machine.runs_agent and first:
        watch.run("alcove", "image", "load", "-t", "busybox", product.BUSYBOX_ARCHIVE)


class BootWatch:
    """Waits for the steps of a boot, and fails as soon as the machine has."""

    def __init__(self, state: State, instance: Instance) -> None:
        self.state = state
        self.instance = instance
        self.deadline = time.monotonic() + instance.machine.timeout

    def wait_until_ready(self) -> None:
        while READY not in self.state.read_serial_log():
            self._pause()

    def run(self, *command: str) -> None:
        def attempt() -> None:
            try:
                channel.check(self.state, command)
            except Exception as error:
                errors.append(error)

        errors: list[Exception] = []
        # A daemon, since it would wait for ever on a dom0 that has panicked.
        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        while thread.is_alive():
            self._pause()
        if errors:
            raise errors[0]

    def _pause(self) -> None:
        time.sleep(POLL_SECONDS)
        running = self.instance.is_running()
        log = self.state.read_serial_log()
        if fatal := FATAL_LINE.search(log):
            raise LabError(f"the boot failed: {fatal[0].strip()}\nSee 'alcove-lab log'.")
        if not running:
            said = self.state.emulator_log.read_text(errors="replace")
            raise LabError(f"the machine reset, or the emulator failed:\n{tail(log)}\n{tail(said)}")
        if time.monotonic() > self.deadline:
            raise LabError(f"the boot took over {self.instance.machine.timeout:g} s "
                           f"(see --timeout); the serial log ends:\n{tail(log)}\n{self._cpus()}")

    def _cpus(self) -> str:
        try:
            return qemu.describe_cpus(self.state, self.instance.machine)
        except (LabError, OSError) as error:
            return f"The CPUs' state is unknown: {error}"


def tail(text: str) -> str:
    return "\n".join(text.splitlines()[-15:])
