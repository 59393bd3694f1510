"""The command line of alcove-lab."""
import argparse
import dataclasses
import os
import re
import signal
import sys
from pathlib import Path

from . import channel, console, debian
from .errors import LabError
from .machine import Machine
from .state import State

# As in "alcove run", so that it stands apart from the exit codes of a command.
FAILURE = 125


def mebibytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(?:([kmgt])i?)?b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512m or 1.5GiB")
    return max(1, int(float(match[1]) * 1024 ** "bkmgt".index(match[2] or "b")) >> 20)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def package_list(text: str) -> list[str]:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+(,[a-z0-9][a-z0-9+.-]+)*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of packages such as git,gdb")
    return text.split(",")


def describe_up(up: argparse.ArgumentParser) -> None:
    add = up.add_argument
    add("--cpu", choices=["amd", "intel"], help="amd is QEMU (the default); intel is Bochs")
    add("--cpus", type=positive, metavar="N", help="default: 2, or 1 on Bochs")
    add("--memory", type=mebibytes, dest="memory_mib", metavar="SIZE",
        help="default: 6G, or 2G on Bochs")
    add("--numa", type=positive, metavar="N",
        help="spread the CPUs and the memory over N NUMA nodes (QEMU only)")
    add("--share", type=lambda path: os.path.abspath(path), metavar="DIR",
        help="appears at /share (QEMU only)")
    add("--with", type=package_list, action="extend", dest="packages", metavar="PKG,...",
        help="add Debian packages to dom0")
    add("--suite", choices=debian.SUITES, help="dom0's Debian; default: this machine's")
    add("--online", action="store_true", help="let dom0 reach this machine's network")
    add("--accel", choices=["tcg", "kvm"],
        help="kvm is the default where this machine's KVM offers nesting; elsewhere it means a "
             "KVM inside the emulator")
    add("--firmware", choices=["bios", "uefi"], help="default: bios")
    add("--timeout", type=positive, metavar="SECONDS",
        help="default: 300, or 900 on Bochs and for KVM inside the emulator")

    add = up.add_argument_group("for work on Alcove itself").add_argument
    add("--plain", action="store_true", help="boot dom0 without the hypervisor or the agent")
    add("--no-agent", action="store_true", help="load the driver, but start no agent")
    add("--cpu-model", metavar="MODEL", help="in the emulator's own terms, such as max,npt=off")
    add("--hypervisor-args", metavar="TEXT", help="such as dom0_mem=2G")
    add("--kernel-args", metavar="TEXT", help="added to dom0's command line")
    add("--emulator-args", metavar="TEXT", help="such as --emulator-args='-d int'")
    add("--gdb", action="store_true", help="return at once, with QEMU waiting for gdb")
    add("--keep", action="store_true", help="leave the machine running if the boot fails")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="alcove-lab", description="An emulated host that runs Alcove.",
        epilog="ALCOVE_LAB=DIR names the state folder, so that several labs can run.")
    verb = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND").add_parser
    describe_up(verb("up", help="boot GRUB, the hypervisor and dom0", allow_abbrev=False))
    execute = verb("exec", help="run a command as root in dom0")
    execute.add_argument("-t", dest="terminal", action="store_true", help="give it a terminal")
    execute.add_argument("command", nargs="+", metavar="-- COMMAND")
    put = verb("put", help="copy a file into dom0")
    put.add_argument("file", type=Path, metavar="FILE")
    put.add_argument("path", metavar="PATH", help="the new file, or a folder ending in /")
    verb("shell", help="open a shell in dom0")
    verb("log", help="print the serial log")
    verb("monitor", help="ask QEMU's monitor").add_argument("words", nargs="+", metavar="WORD")
    reboot = verb("reboot", help="power-cycle, keeping dom0's disk and taking the build afresh")
    reboot.add_argument("--hard", action="store_true", help="do not sync first")
    verb("down", help="power off, and discard dom0's disk")
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    if arguments[:1] != ["exec"] or "--" not in arguments[:-1]:
        return make_parser().parse_args(arguments)
    # argparse would drop a second "--", which belongs to the command.
    start = arguments.index("--") + 1
    options = make_parser().parse_args(arguments[:start + 1])
    options.command += arguments[start + 1:]
    return options


def machine_from(options: argparse.Namespace) -> Machine:
    given = {field.name: getattr(options, field.name) for field in dataclasses.fields(Machine)}
    return Machine(**{name: value for name, value in given.items() if value is not None})


def manage(state: State, build: Path, options: argparse.Namespace) -> None:
    # Imported late, so that exec and put start quickly.
    from . import power, qemu

    if options.verb == "up":
        power.up(state, build, machine_from(options))
    elif options.verb == "reboot":
        power.reboot(state, build, sync=not options.hard)
    elif options.verb == "monitor":
        print(qemu.ask_monitor(state, " ".join(options.words)), end="")
    else:
        power.down(state)


def dispatch(state: State, build: Path, options: argparse.Namespace) -> int:
    if options.verb == "exec":
        return console.run(state, options.command, options.terminal)
    if options.verb == "shell":
        return console.run(state, ["bash", "--login"], terminal=os.isatty(0))
    if options.verb == "put":
        path = options.path + options.file.name if options.path.endswith("/") else options.path
        channel.put(state, options.file.read_bytes(), path, options.file.stat().st_mode & 0o777)
    elif options.verb == "log":
        if not state.serial_log.exists():
            raise LabError(f"no lab has run in {state.folder}: start one with 'alcove-lab up'")
        console.write_all(1, state.read_serial_log().encode())
    else:
        manage(state, build, options)
    return 0


def main(build: Path, arguments: list[str]) -> int:
    options = parse(arguments)
    # Unwinding restores the terminal, and stops a half-started emulator.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return dispatch(State(Path(os.environ.get("ALCOVE_LAB") or build / "lab")), build, options)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (LabError, OSError) as error:
        print(f"alcove-lab: {error}", file=sys.stderr)
        return FAILURE
