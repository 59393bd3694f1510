"""The steps of docs/install.md, on a host that boots from a disk of its own."""
import contextlib

import packages
from alcove_lab import disk_host, images

INSTALL_TIMEOUT = 2400
GOOD = "Running: Alcove\nNext boot: Alcove"
FELL_BACK = "Running: plain Linux\nNext boot: plain Linux, until 'alcove-boot try'\n"


@contextlib.contextmanager
def booted(disk, firmware, logs):
    with contextlib.closing(disk_host.DiskHost(disk, firmware, logs)) as host:
        host.wait_for("true")
        yield host


def follow(host, page, command, folder=".", **options):
    """Runs a command that a page of the manual gives."""
    lines = (packages.SOURCE / f"docs/{page}.md").read_text().splitlines()
    assert command in [line.split("  #")[0].strip() for line in lines]
    return host.sh(f"cd {folder}; export DEBIAN_FRONTEND=noninteractive; {command}", **options)


def settled_status(host):
    """What alcove-boot says once it has judged this boot."""
    host.wait_for("systemctl is-active -q sysinit.target && ! systemctl is-active -q alcove-boot")
    return follow(host, "install", "alcove-boot status")


def put_and_install(host, debs):
    for path in debs.values():
        host.put(path, path.name)
    follow(host, "install", "apt-get install -y ./alcove*.deb", timeout=INSTALL_TIMEOUT)
    assert host.sh("alcove-boot status") == "Running: plain Linux\nNext boot: plain Linux"
    assert "AMD-V with NPT" in follow(host, "install", "alcove host check")


def run_first_zone(host, firmware):
    assert settled_status(host) == GOOD
    assert f"started by {firmware.upper()}" in host.console()
    assert host.sh("cat /sys/class/dmi/id/sys_vendor") == "QEMU"
    host.put(images.busybox(), "busybox.tar")
    follow(host, "install", "alcove image load -t busybox busybox.tar")
    assert follow(host, "install", "alcove run --rm busybox echo hello") == "hello"
