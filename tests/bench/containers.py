"""The peers that are OCI runtimes, each run directly on a bundle, with no engine above it."""
import json
from typing import Any

from alcove_lab import images
from alcove_lab.host import Host

from .hosts import PREFIX, WORK, has_program

BUNDLE = f"{WORK}/bundle"
RUNTIMES = {
    "crun": ["crun"],
    "runc": ["runc"],
    "gvisor": ["runsc", "--platform=ptrace", "--network=none", "--ignore-cgroups"],
}


def default_config(host: Host, *workload: str) -> dict[str, Any]:
    config = json.loads(host.sh(f"mkdir -p {BUNDLE}; cd {BUNDLE}; rm -f config.json; runc spec; "
                                "cat config.json"))
    config["process"].update(terminal=False, args=workload)
    return dict(config)


def command(host: Host, runtime: str, config: dict[str, Any]) -> list[str]:
    host.write(f"{BUNDLE}/config.json", json.dumps(config).encode())
    return [*RUNTIMES[runtime], "run", "--bundle", BUNDLE, PREFIX + runtime]


def prepare(host: Host, *workload: str) -> dict[str, list[str]]:
    """Returns the command of each runtime that is installed, for a workload in busybox."""
    if not has_program(host, "runc"):
        return {}
    config = default_config(host, *workload)
    host.sh(f"mkdir -p {BUNDLE}/rootfs; tar -x -C {BUNDLE}/rootfs", stdin=images.busybox_layer())
    return {name: command(host, name, config) for name, (program, *_) in RUNTIMES.items()
            if has_program(host, program)}
