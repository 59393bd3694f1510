"""CPU-bound work against runc, in a default zone and in one whose core dom0 leaves alone."""
import contextlib
import functools
import tempfile
from pathlib import Path

from alcove_lab import images
from alcove_lab.client import Lab
from alcove_lab.host import Host

from .. import containers, shell
from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import PREFIX, Hosts, has_program, loaded_image, read_settings, restart_with
from ..workloads import CPU

IMAGE = f"{PREFIX}sysbench"
SHELL = ["sh", "-c", "echo @@0@@; exec sh"]
# The differences are small beside the noise, and a sample is short.
SAMPLES_PER_ROUND = 10


def boot_tickless(stack: contextlib.ExitStack, build: Path) -> Lab:
    lab = Lab(build, Path(stack.enter_context(tempfile.TemporaryDirectory())))
    stack.callback(lab.down)
    lab.up("--kernel-args=nohz_full=1", "--emulator-args=-device intel-iommu")
    restart_with(lab, {**read_settings(lab), "dedicated_without_cache": True})
    return lab


def open_zone(stack: contextlib.ExitStack, host: Host, layer: bytes, *flags: str) -> shell.Shell:
    stack.enter_context(loaded_image(host, IMAGE, images.busybox_with(layer)))
    return stack.enter_context(shell.opened(host, "alcove", "run", "--rm", "-i", "--name", IMAGE,
                                            *flags, IMAGE, *SHELL))


def open_container(stack: contextlib.ExitStack, host: Host, layer: bytes) -> shell.Shell:
    host.sh(f"mkdir -p {containers.BUNDLE}/rootfs; tar -x -C {containers.BUNDLE}/rootfs",
            stdin=layer)
    return stack.enter_context(shell.opened(host, *containers.prepare(host, *SHELL)["runc"]))


def sample(inside: shell.Shell) -> float:
    work = CPU.read(inside.run(CPU.command))
    return work.seconds * 1e6 / work.operations


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    host, peer = hosts.get("alcove"), hosts.for_containers()
    if not (host and peer and has_program(peer, "runc")):
        return []
    layer = images.programs_layer(Path("/usr/bin/sysbench"))
    with contextlib.ExitStack() as stack:
        shells = {"default": open_zone(stack, host, layer),
                  "runc": open_container(stack, peer, layer)}
        # It takes a boot of its own, which a real host is spared.
        if isinstance(host, Lab):
            shells["tickless"] = open_zone(stack, boot_tickless(stack, hosts.build), layer,
                                           "--isolation", "dedicated")
        runs = interleave({name: functools.partial(sample, each) for name, each in shells.items()},
                          rounds * SAMPLES_PER_ROUND)
    return [Comparison(f"CPU, a {kind} zone", "us", {SUBJECT: runs[kind], "runc": runs["runc"]})
            for kind in runs if kind != "runc"]
