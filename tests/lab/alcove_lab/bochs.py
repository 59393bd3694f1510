"""Bochs: emulated VT-x with EPT."""
import shlex

from . import dom0_disk, tools
from .machine import Machine
from .state import SERVER_PORT, State

# Bochs 2.7 gets newer ones wrong: with ADX, OpenSSL's signatures fail, also on plain Linux, and
# with XSAVES, Linux drops XSAVE.
DEFAULT_MODEL = "corei7_haswell_4770"
# How many instructions make an emulated second.
INSTRUCTIONS_PER_SECOND = 100_000_000
# Each takes seconds here, for tracing, BPF's struct_ops, module signatures or FIPS entropy.
SLOW_INITCALLS = [
    "trace_eval_init", "tracer_init_tracefs", "init_blk_tracer", "ftrace_check_for_weak_functions",
    "bpf_tcp_ca_kfunc_init", "bpf_dummy_struct_ops_init", "load_system_certificate_list",
    "jent_mod_init",
]


def drivers(machine: Machine) -> list[str]:
    return ["ata_piix", "sd_mod", "e1000"]


def kernel_arguments() -> list[str]:
    return ["quiet", "mitigations=off", "nokaslr", "rodata=off", "init_on_alloc=0", "nowatchdog",
            f"initcall_blacklist={','.join(SLOW_INITCALLS)}"]


def settings(machine: Machine, state: State, slirp: str) -> str:
    """With sync=slowdown an idle machine sleeps, instead of racing ahead of the real clock."""
    geometry = (f"cylinders={dom0_disk.CYLINDERS}, heads={dom0_disk.HEADS}, "
                f"spt={dom0_disk.SECTORS_PER_TRACK}")
    return f"""\
cpu: model={machine.cpu_model or DEFAULT_MODEL}, count={machine.cpus}, quantum=32
cpu: ips={INSTRUCTIONS_PER_SECOND}, reset_on_triple_fault=0
memory: guest={machine.memory_mib}, host={machine.memory_mib}
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/bochs/VGABIOS-lgpl-latest
display_library: term
vga: update_freq=1
clock: sync=slowdown, time0=utc
plugin_ctrl: speaker=0, parallel=0, gameport=0
sound: driver=dummy
pci: enabled=1, chipset=i440fx, slot1=e1000
ata0-master: type=disk, mode=flat, path={state.disk.name}, {geometry}
ata1-master: type=cdrom, path={state.boot_cd.name}, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev={state.serial_log.name}
e1000: enabled=1, mac=52:54:00:12:34:56, ethmod=slirp, script={slirp}
panic: action=fatal
"""


def prepare(machine: Machine, state: State, port: int) -> list[str]:
    """Writes the settings, and returns the command line, to be run in the state folder."""
    bochsrc, debugger_commands, slirp, disk_lock = state.bochs_files
    bochsrc.write_text(settings(machine, state, slirp.name))
    # Debian's build starts in its debugger.
    debugger_commands.write_text("continue\nquit\n")
    # Without that first line Bochs ignores the file, and leaves the network open.
    slirp.write_text("# slirp config\n"
                     f"restricted = {int(not machine.online)}\n"
                     f"hostfwd = tcp:127.0.0.1:{port}-10.0.2.15:{SERVER_PORT}\n")
    disk_lock.unlink(missing_ok=True)
    return ["env", "TERM=vt100", tools.find("bochs"), "-q", "-f", bochsrc.name,
            "-rc", debugger_commands.name, *shlex.split(machine.emulator_args)]
