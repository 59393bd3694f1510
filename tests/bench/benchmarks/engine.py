"""`ctr run` with alcove-oci, against `ctr run` with runc on plain Linux."""
import functools
from collections.abc import Callable

from alcove_lab import engines

from ..comparison import SUBJECT, Comparison, interleave
from ..hosts import Hosts, Timing, time_command
from .start import WORKLOAD, compare

RUNTIMES = {"alcove": (SUBJECT, "alcove-oci"), "peers": ("runc", "runc")}


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    contenders: dict[str, Callable[[], Timing]] = {}
    labs = hosts.labs()
    for host, lab in labs.items():
        name, program = RUNTIMES[host]
        engines.start_containerd(lab)
        contenders[name] = functools.partial(time_command, lab, "hi", "ctr", "run", "--rm",
                                             "--runc-binary", program, engines.IMAGE, "timed",
                                             *WORKLOAD)
    runs = interleave(contenders, rounds)
    for lab in labs.values():
        engines.stop_containerd(lab)
    return compare("ctr run", runs, SUBJECT)
