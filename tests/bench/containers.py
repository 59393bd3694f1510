"""The peers that are OCI runtimes, each run directly on a bundle, with no engine above it."""
import json

from alcove_lab import images
from alcove_lab.client import Lab

BUNDLE = "/var/tmp/bundle"
RUNTIMES = {
    "crun": ["crun"],
    "runc": ["runc"],
    "gvisor": ["runsc", "--platform=ptrace", "--network=none", "--ignore-cgroups"],
}


def prepare(lab: Lab, *workload: str) -> dict[str, list[str]]:
    """Returns each runtime's command."""
    lab.sh(f"mkdir -p {BUNDLE}/rootfs; cd {BUNDLE}; tar -x -C rootfs; runc spec",
           stdin=images.busybox_layer())
    config = json.loads(lab.sh(f"cat {BUNDLE}/config.json"))
    config["process"].update(terminal=False, args=workload)
    lab.write(f"{BUNDLE}/config.json", json.dumps(config).encode())
    return {name: [*runtime, "run", "--bundle", BUNDLE, name] for name, runtime in RUNTIMES.items()}
