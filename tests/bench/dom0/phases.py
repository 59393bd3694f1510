"""Usage: phases COMMAND...

Runs in dom0. Runs one "alcove run --rm", and prints as JSON the milliseconds from its launch to
each of the agent's events, to its first output and to its exit.
"""
import datetime
import json
import socket
import subprocess
import sys
import time


def run(*command: str) -> dict[str, float]:
    agent = socket.socket(socket.AF_UNIX)
    agent.connect("/run/alcove/agent.sock")
    agent.sendall(b'{"version": 1, "method": "events"}\n')
    events = agent.makefile()
    events.readline()
    launched = time.time()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.read(1)
        moments = {"output": time.time()}
        process.stdout.read()
    moments["exit"] = time.time()
    while "undefined" not in moments:
        event = json.loads(events.readline())
        moments[event["type"]] = datetime.datetime.fromisoformat(event["time"]).timestamp()
    return {name: (moment - launched) * 1000 for name, moment in moments.items()}


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:])))
