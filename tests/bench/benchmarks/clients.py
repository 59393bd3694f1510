"""A command through the SDK against `alcove exec`; over ssh, later calls against the first."""
import json
from pathlib import Path

from alcove_lab import remote
from alcove_lab.errors import LabError

from ..comparison import WARM_UP_ROUNDS, Comparison
from ..hosts import BUSYBOX, PREFIX, Hosts

ZONE = f"{PREFIX}clients"
PROGRAM = Path(__file__).parents[1] / "dom0/time_clients.py"


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if "alcove" not in (labs := hosts.labs()):
        return []
    lab = labs["alcove"]

    def sample(*address: str) -> dict[str, list[float]]:
        return dict(json.loads(lab.check("python3", "-", ZONE, str(rounds), *address,
                                         stdin=PROGRAM.read_bytes(), timeout=60 * rounds).stdout))

    lab.check("alcove", "run", "-d", "--name", ZONE, BUSYBOX, "sleep", "100000")
    here = sample()
    server = remote.OverSsh(lab)
    afar = sample(remote.ADDRESS)
    lab.sh(f"alcove rm -f {ZONE}")
    logins = server.count_logins()
    server.stop()
    # One to find the zone, and one for the first call of each round.
    if logins != 1 + WARM_UP_ROUNDS + rounds:
        raise LabError(f"{rounds} rounds took {logins} logins: calls do not share a connection")
    return [Comparison("a command", "ms", here, "sdk"),
            Comparison("a command over ssh", "ms", {name: afar[name] for name in here}, "sdk"),
            Comparison("exec over ssh", "ms", {"later": afar["exec"], "first": afar["first"]},
                       "later")]
