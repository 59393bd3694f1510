"""The agent's socket: the manual's examples, who may call, and clients that misbehave."""
import json
import re
from pathlib import Path

import pytest

from agent_checks import assert_refused, leaving_nothing, read_until, running

MANUAL = Path(__file__).parents[2] / "docs/api.md"
CONNECT = """
import socket, sys
def connect():
    client = socket.socket(socket.AF_UNIX)
    client.connect("/run/alcove/agent.sock")
    return client
"""
SEND_STDIN = CONNECT + """
client = connect()
try:
    client.sendall(sys.stdin.buffer.read())
except BrokenPipeError:
    pass
print(client.makefile().readline())
"""
STALL = CONNECT + """
clients = [connect() for _ in range(200)]
for client in clients[::2]:
    client.send(b'{"version": 1, ')
print("stalled", flush=True)
print(*{client.makefile().readline() for client in clients})
"""


def test_the_manuals_example_runs_a_container(lab):
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    with leaving_nothing(lab):
        assert lab.check("python3", "-c", example).text == "HELLO\nexit code 0"
        lab.wait_for('[ -z "$(alcove ps -aq)" ]')


@pytest.mark.parametrize("request_bytes, code", [
    (b"\xff\xfe rubbish\n", "invalid"), (b"[" * 100_000 + b"\n", "invalid"),
    (b" " * (5 << 20), "too-large"), (b'{"version": 99, "method": "list"}\n', "version")],
    ids=["malformed", "deep", "oversized", "future"])
def test_a_bad_request_gets_an_error(lab, request_bytes, code):
    with leaving_nothing(lab):
        reply = json.loads(lab.check("python3", "-c", SEND_STDIN, stdin=request_bytes).stdout)
    assert reply["error"]["code"] == code


def test_stalled_clients_hold_up_nobody_and_are_sent_away(lab):
    with leaving_nothing(lab), running(lab, "python3", "-c", STALL) as stallers:
        read_until(stallers, b"stalled\n")
        lab.sh("alcove rm $(alcove create busybox)")
        assert json.loads(stallers.communicate(timeout=120)[0])["error"]["code"] == "timeout"


def test_only_root_and_the_group_alcove_may_call(lab):
    def as_nobody(*groups):
        return lab.run("setpriv", "--reuid=65534", *groups, "alcove", "ps")

    lab.sh("cp /etc/group /tmp/group; echo alcove:x:4242: >>/etc/group")
    try:
        assert_refused(as_nobody("--regid=65534", "--groups=4241"), 1, "the group alcove")
        assert as_nobody("--regid=65534", "--groups=7,4242").code == 0
        assert as_nobody("--regid=4242", "--clear-groups").code == 0
    finally:
        lab.sh("mv /tmp/group /etc/group")
    assert_refused(as_nobody("--regid=4242", "--clear-groups"), 1, "permission denied")
