"""alcove mcp, with a zone behind it. tests/unit/cli/test_mcp.c has the messages themselves."""
import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import zones
from agent_checks import ask, read_until, running
from alcove_lab import cache, remote, tools

CLIENT = Path(__file__).parent / "mcp_client"


class Server:
    def __init__(self, process):
        self.process = process
        self.ids = iter(range(1, 1000))

    def send(self, method, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **message})
                                 .encode() + b"\n")

    def begin(self, tool, **arguments):
        number = next(self.ids)
        self.send("tools/call", id=number, params={"name": tool, "arguments": arguments})
        return number

    def call(self, tool, fails=False, **arguments):
        number = self.begin(tool, **arguments)
        reply = json.loads(read_until(self.process, b"\n").decode())
        assert (reply["id"], reply["result"]["isError"]) == (number, fails), reply
        return reply["result"]["content"][0]["text"]


@contextlib.contextmanager
def serving(lab, name, *options, command=()):
    with (zones.named(lab, name),
          running(lab, "alcove", "mcp", "--name", name, *options, "busybox", *command) as process):
        yield Server(process)


@pytest.fixture(scope="module")
def server(lab):
    with serving(lab, "mcp", "-u", "nobody", "-w", "/tmp") as server:
        yield server


def test_a_command_gives_both_streams_and_its_code(server):
    assert server.call("run_command", command="cat; printf '\\377\\0' >&2; exit 3", input="é",
                       fails=True) == "é\n[standard error]\n\xff\ufffd\n[exit code 3]\n"
    assert "ran out of time" in server.call("run_command", command="sleep 99", timeout=0.2,
                                            fails=True)


def test_output_is_bounded(server):
    text = server.call("run_command", command="seq 300000")
    assert len(text) < 33000 and "bytes left out" in text
    assert text.startswith("1\n2\n") and text.endswith("300000\n[exit code 0]\n")


def test_input_flows_while_output_does_and_need_not_be_read(server):
    flood = "x" * (4 << 20)
    assert "bytes left out" in server.call("run_command", command="cat", input=flood)
    assert "ran out of time" in server.call("run_command", command="sleep 99", input=flood,
                                            timeout=0.2, fails=True)


def test_files_have_the_users_rights_and_come_in_pages(server):
    content, pages, offset = "aé€" * 12000, [], 0
    server.call("write_file", path="-a/$(b)", content=content)
    while offset is not None:
        page, *more = re.split(r"\n\[The file goes on at offset (\d+)\.\]",
                               server.call("read_file", path="-a/$(b)", offset=offset))
        pages.append(page)
        offset = int(more[0]) if more else None
    assert len(pages) == 3 and "".join(pages) == content
    assert re.search(r"nobody .* 72000 .* \$\(b\)\n", server.call("list_files", path="-a"))
    assert "denied" in server.call("write_file", path="/etc/passwd", content="", fails=True)
    assert "No such file" in server.call("read_file", path="missing", fails=True)
    assert "directory" in server.call("read_file", path="/etc", fails=True)


def test_a_denial_is_told_once_with_its_remedy(server):
    text = server.call("run_command", command="wget -q http://a.test; true")
    assert "look-up of a.test (alcove allow mcp a.test)" in text
    assert server.call("run_command", command="true") == "[exit code 0]\n"


def test_a_cancelled_call_is_killed_and_gets_no_answer(server):
    number = server.begin("run_command", command="sleep 704 & touch began; wait")
    server.call("run_command", command="until [ -e began ]; do sleep 0.1; done")
    server.send("notifications/cancelled", params={"requestId": number})
    server.call("run_command", command="while pgrep -f 'sleep 70[4]'; do sleep 0.1; done")


@pytest.mark.slow
def test_a_rollback_keeps_to_what_the_operator_has_done(lab):
    with serving(lab, "back", "--allow", "a.test") as server:
        server.call("rollback", fails=True)
        server.call("checkpoint", name="clean")
        lab.sh("alcove allow back b.test")
        for _ in range(2):
            server.call("run_command", command="mkdir /mess")
            server.call("rollback", name="clean")
        assert [each["rule"] for each in ask(lab, "network", "back")["rules"]] == [
            "a.test", "b.test"]
        lab.sh("alcove revoke back a.test")
        assert "a.test, which was revoked" in server.call("rollback", fails=True)
        server.call("checkpoint", name="clean")
        assert len(ask(lab, "snapshot", "ls", "--json")) == 1
        lab.sh("alcove kill back")
        assert "only its operator" in server.call("rollback", fails=True)
    lab.wait_for("[ -z \"$(alcove snapshot ls -q)\" ]")


def test_a_rollback_does_not_overtake_the_operator(lab):
    stubborn = ["sh", "-c", "trap 'echo asked' TERM; echo up; while :; do sleep 99 & wait; done"]
    with serving(lab, "raced", command=stubborn) as server:
        lab.wait_for("alcove logs raced | grep up")
        server.call("checkpoint")
        stale = ask(lab, "network", "raced")["revision"]
        lab.sh("alcove allow raced a.test")
        assert b"the operator is changing" in lab.run("python3", "-c", (
            "import alcove; "
            f"alcove.Host().call('remove', zone='raced', force=True, revision={stale})")).stderr
        with running(lab, "alcove", "stop", "-t", "600", "raced"):
            lab.wait_for("alcove logs raced | grep asked")
            assert "the operator is changing" in server.call("rollback", fails=True)
    lab.wait_for("[ -z \"$(alcove snapshot ls -q)\" ]")


@pytest.mark.slow
def test_a_rollback_undoes_no_limit_and_no_refusal(lab):
    with serving(lab, "held", "--ask", "1m", "--restart", "on-failure:2") as server:
        server.call("checkpoint")
        lab.sh("alcove update --pids-limit 50 held")
        assert "pids_limit" in server.call("rollback", fails=True)
        server.call("checkpoint")
        lab.sh("alcove deny held a.test")
        assert "denied a.test" in server.call("rollback", fails=True)
        server.call("checkpoint")
        for _ in range(2):
            server.call("rollback")
        assert ask(lab, "network", "held")["refusals"][0]["rule"] == "a.test"
    lab.wait_for("[ -z \"$(alcove snapshot ls -q)\" ]")


@pytest.mark.slow
def test_a_failed_rollback_can_be_tried_again_and_keeps_the_checkpoints(lab):
    with serving(lab, "lost") as server:
        server.call("checkpoint")
        snapshot = lab.sh("alcove snapshot ls -q")
        state = f"/var/lib/alcove/snapshots/{snapshot}/state"
        lab.sh(f"mv {state} {state}.aside")
        assert "the zone is gone" in server.call("rollback", fails=True)
        lab.sh(f"mv {state}.aside {state}")
        server.call("rollback")
        server.call("run_command", command="true")
        lab.sh(f"mv {state} {state}.aside")
        server.call("rollback", fails=True)
        server.process.stdin.close()
        assert snapshot.encode() in server.process.stderr.read()
    lab.sh(f"mv {state}.aside {state} && alcove snapshot rm {snapshot}")


@pytest.mark.parametrize("ending", [
    "input", pytest.param("TERM", marks=pytest.mark.slow), "KILL"])
def test_the_zone_and_its_checkpoints_end_with_the_server(lab, ending):
    script = "echo $$; exec alcove mcp --name brief busybox"
    with zones.named(lab, "brief"), running(lab, "sh", "-c", script) as process:
        pid = read_until(process, b"\n").decode()
        Server(process).call("checkpoint")
        if ending == "input":
            process.stdin.close()
        else:
            lab.sh(f"kill -{ending} {pid}")
        assert process.wait(timeout=120) == (137 if ending == "KILL" else 0)
        is_gone = "! alcove inspect brief && [ -z \"$(alcove snapshot ls -q)\" ]"
        (lab.wait_for if ending == "KILL" else lab.sh)(is_gone)


@pytest.mark.slow
def test_changes_to_review_outlast_the_server(lab):
    lab.sh("install -d -m777 /tmp/mcp-tree")
    with serving(lab, "kept", "-v", "/tmp/mcp-tree:/src:review") as server:
        server.call("write_file", path="/src/new", content="")
        server.process.stdin.close()
        assert b"kept for its changes" in server.process.stderr.read()
        assert lab.sh("alcove changes kept") == "A /tmp/mcp-tree/new"
    lab.sh("rmdir /tmp/mcp-tree")


@pytest.fixture(scope="module")
def official_client(tmp_path_factory):
    if not shutil.which("npm") or int(tools.run("node", "-v")[1:].split(b".")[0]) < 20:
        pytest.skip("the official client needs npm, and Node.js 20 or later")
    folder = tmp_path_factory.mktemp("mcp") / "client"
    shutil.copytree(CLIENT, folder)
    tools.run("npm", "ci", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund",
              "--prefer-offline", "--cache", cache.folder() / "npm")
    return folder / "call_tools.mjs"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["legacy", {"pin": "2026-07-28"}], ids=["handshake", "stateless"])
def test_the_official_client_lists_and_calls_every_tool(lab, build, official_client, mode):
    calls = [("write_file", {"path": "/w/note", "content": "early"}, "Wrote 5 bytes"),
             ("checkpoint", {}, "latest"),
             ("run_command", {"command": "echo late | tee /w/note"}, "late\n[exit code 0]"),
             ("rollback", {}, "Rolled back"),
             ("read_file", {"path": "/w/note"}, "early"),
             ("list_files", {"path": "/w"}, "note")]
    settings = remote.ENVIRONMENT if isinstance(lab, remote.OverSsh) else []
    report = json.loads(subprocess.check_output(
        ["node", official_client, json.dumps(mode), json.dumps(calls), build / "bin/alcove-lab",
         "exec", "--", *settings, "alcove", "mcp", "busybox"],
        env={**os.environ, "ALCOVE_LAB": lab.state.folder}, timeout=300))
    assert {tool["name"] for tool in report["tools"]} == {name for name, _, _ in calls}
    for (_, _, expected), result in zip(calls, report["results"], strict=True):
        assert not result["isError"] and expected in result["content"][0]["text"]
