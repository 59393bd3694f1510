"""Nested KVM for a machine that has none: the KVM of a plain lab, which is called the outer one.

The outer lab shares the state folder, so its QEMU uses the same files by the same names.
"""
import dataclasses
import shlex

from . import channel, qemu
from .errors import LabError
from .machine import Machine
from .state import SERVER_PORT, State

# For its Linux, and for the QEMU that it runs.
OWN_MEMORY_MIB = 1024
RELAY_PORT = SERVER_PORT + 1
SHARE_TAG, SHARE_FOLDER = "passed-on", "/mnt"
# The outer lab's second serial port, whose other end is the state folder's socket.
MONITOR_DEVICE = "/dev/ttyS1"


def machine_for(inner: Machine, state: State) -> Machine:
    options = ["-serial", f"unix:../{state.monitor.name},server=on,wait=off"]
    if inner.share:
        options += qemu.share_options(inner.share, SHARE_TAG)
    return Machine(
        cpu="amd", accel="tcg", plain=True, cpus=inner.cpus,
        memory_mib=inner.memory_mib + OWN_MEMORY_MIB, share=str(state.folder),
        packages=["mount", "qemu-system-x86", *(["ovmf"] if inner.firmware == "uefi" else [])],
        online=inner.online, kernel_args="panic=-1", emulator_args=shlex.join(options),
        keep=inner.keep, timeout=inner.timeout)


def start_inner(inner: Machine, state: State, port: int) -> None:
    """The outer lab powers off when its QEMU ends, so that one process stands for both."""
    forward = f"hostfwd_add net tcp:127.0.0.1:{port}-:{RELAY_PORT}"
    if refusal := qemu.ask_monitor(state.outer, forward):
        raise LabError(f"the outer lab cannot forward a port: {refusal.strip()}")
    seen_there = dataclasses.replace(inner, share=inner.share and SHARE_FOLDER)
    command = [qemu.PROGRAM, "-accel", "kvm", "-monitor", MONITOR_DEVICE,
               *qemu.machine_options(seen_there, state, f":{RELAY_PORT}")]
    steps = ["modprobe kvm_amd", "cd /share"]
    if inner.share:
        steps.append(f"mount -t 9p -o trans=virtio,msize=512000 {SHARE_TAG} {SHARE_FOLDER}")
    steps.append("""setsid -f sh -c '"$@"; echo o >/proc/sysrq-trigger' - "$@" """
                 f"</dev/null >>{state.emulator_log.name} 2>&1")
    channel.check(state.outer, ["sh", "-ec", "\n".join(steps), "-", *command],
                  timeout=inner.timeout)
