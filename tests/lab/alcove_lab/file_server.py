"""Looks at the server of a zone's host directories, for tests and benchmarks."""
import json

from .host import Host

# Where struct share_tally, the only memory file that a VMM maps, counts that server's requests.
REQUESTS_OFFSET = 16


def _vmm_pid(host: Host, zone: str) -> int:
    return int(json.loads(host.check("alcove", "inspect", zone).stdout)["vmm_pid"])


def count_requests(host: Host, zone: str) -> int:
    return int(host.sh(f"od -An -tu8 -j{REQUESTS_OFFSET} -N8 "
                       f"$(find /proc/{_vmm_pid(host, zone)}/map_files -lname '/memfd:*')"))


def find_pid(host: Host, zone: str) -> int:
    return int(host.sh(f"cd /sys/fs/cgroup$(cut -d: -f3 /proc/{_vmm_pid(host, zone)}/cgroup); "
                       "pgrep -x alcove-share | grep -Fxf cgroup.procs"))
