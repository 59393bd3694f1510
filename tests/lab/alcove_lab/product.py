"""Which of a build folder's files go where in dom0."""
from pathlib import Path

from . import debian, dom0_disk, dom0_kernel, images
from .errors import LabError
from .machine import Machine

DRIVER = "/usr/lib/alcove/alcove.ko"
BUSYBOX_ARCHIVE = "/usr/share/alcove-lab/busybox.tar"
SDK = Path(__file__).parents[3] / "dom0-agent/sdk/alcove"
PROGRAMS = {
    "/usr/bin/alcove": "bin/alcove",
    "/usr/bin/alcove-oci": "bin/alcove-oci",
    "/usr/lib/alcove/alcove-agent": "bin/alcove-agent",
    "/usr/lib/alcove/alcove-gateway": "bin/alcove-gateway",
    "/usr/lib/alcove/alcove-gateway-tls": "bin/alcove-gateway-tls",
    "/usr/lib/alcove/alcove-image": "bin/alcove-image",
    "/usr/lib/alcove/alcove-init": "bin/alcove-init",
    "/usr/lib/alcove/alcove-resolver": "bin/alcove-resolver",
    "/usr/lib/alcove/alcove-review": "bin/alcove-review",
    "/usr/lib/alcove/alcove-share": "bin/alcove-share",
    "/usr/lib/alcove/alcove-vmm": "bin/alcove-vmm",
    "/usr/lib/alcove/template-lesson": "template-lesson",
    "/usr/lib/alcove/zone-kernel": "zone-kernel",
    DRIVER: "alcove.ko",
}


def require(build: Path, machine: Machine) -> None:
    needed = ["lab-server"]
    if not machine.plain:
        needed.append("alcove.elf")
    if machine.runs_agent:
        needed += PROGRAMS.values()
    if missing := [name for name in needed if not (build / name).exists()]:
        raise LabError(f"{build} lacks {', '.join(missing)}: run 'make'")


def files(build: Path, machine: Machine) -> dict[str, Path]:
    """Maps paths in dom0 to their sources, leaving out what has not been built."""
    guests = [path.relative_to(build) for path in (build / "guests").rglob("*")
              if path.suffix not in (".o", ".d")]
    wanted = {
        **{path: build / name for path, name in PROGRAMS.items()},
        **{f"/usr/lib/alcove/{guest}": build / guest for guest in guests},
        **{f"/usr/lib/python3/dist-packages/alcove/{path.name}": path for path in SDK.iterdir()},
        "/usr/local/sbin/alcove-lab-server": build / "lab-server",
        "/usr/local/sbin/alcove-lab-agent": dom0_disk.SOURCE / "alcove-lab-agent",
        BUSYBOX_ARCHIVE: images.busybox(),
    }
    if machine.suite != debian.own_suite() and not machine.plain:
        wanted[DRIVER] = dom0_kernel.driver_for(dom0_kernel.of(machine.suite))
    settings = "online-settings.json" if machine.online else "offline-settings.json"
    wanted["/etc/alcove/config.json"] = dom0_disk.SOURCE / settings
    return {path: source for path, source in wanted.items() if source.is_file()}
