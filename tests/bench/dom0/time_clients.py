"""Usage: time_clients.py ZONE ROUNDS [ADDRESS]

Runs in dom0. Prints, as JSON, the milliseconds that each client takes for a command in the zone.
"""
import glob
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

import alcove

WARM_UP_ROUNDS = 2
COMMAND = ["echo", "hi"]


def timed(client: Callable[[], str]) -> float:
    began = time.monotonic()
    output = client()
    elapsed = time.monotonic() - began
    if output != "hi\n":
        sys.exit(f"a client got {output!r}")
    return elapsed * 1000


def hang_up() -> None:
    for path in glob.glob(f"/tmp/alcove-ssh-{os.geteuid()}/*"):
        subprocess.run(["ssh", "-qS", path, "-O", "exit", "any"], check=True)
        while os.path.exists(path):
            time.sleep(0.01)


def main(name: str, rounds: str, address: str = "") -> None:
    os.environ["ALCOVE_HOST"] = address
    zone = alcove.Zone.connect(name)
    clients: dict[str, Callable[[], str]] = {
        "sdk": lambda: zone.run(COMMAND).stdout,
        "exec": lambda: subprocess.check_output(["alcove", "exec", name, *COMMAND], text=True)}
    samples: dict[str, list[float]] = {}
    for number in range(WARM_UP_ROUNDS + int(rounds)):
        if address:
            hang_up()
            samples.setdefault("first", []).append(timed(clients["exec"]))
        for client in sorted(clients, reverse=number % 2 == 1):
            samples.setdefault(client, []).append(timed(clients[client]))
    print(json.dumps({client: each[WARM_UP_ROUNDS:] for client, each in samples.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
