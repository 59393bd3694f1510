"""ALCOVE_HOST, and forwarded sockets. "pytest --over-ssh" has a real sshd carry every call."""
import hashlib
import json

import pytest

import zones
from agent_checks import ask, assert_refused, read_until, running
from alcove_lab import remote

FORWARDER = """
import socket, threading
def copy(source, sink):
    try:
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        pass
listener = socket.create_server("/tmp/forwarded", family=socket.AF_UNIX)
print("ready", flush=True)
while client := listener.accept()[0]:
    agent = socket.socket(socket.AF_UNIX)
    agent.connect("/run/alcove/agent.sock")
    for ends in (client, agent), (agent, client):
        threading.Thread(target=copy, args=ends).start()
"""


@pytest.fixture(scope="module")
def zone(lab):
    with zones.started(lab, "far") as zone:
        yield zone


def test_a_forwarded_socket_carries_streams_and_refuses_the_rest(lab, zone):
    forwarded = "export ALCOVE_HOST= ALCOVE_SOCKET=/tmp/forwarded;"
    lab.sh("rm -f /tmp/forwarded")
    with running(lab, "python3", "-c", FORWARDER) as forwarder:
        read_until(forwarder, b"ready\n")
        script = f"{forwarded} alcove exec -i far sh -c 'tee -a /ran; exit 3'"
        result = lab.run("bash", "-c", script, stdin=b"once\n")
        assert (result.code, result.stdout, result.stderr) == (3, b"once\n", b"")
        assert lab.sh(f"{forwarded} alcove cp far:/ran /tmp; cat /tmp/ran; rm /tmp/ran") == "once"
        assert lab.run("bash", "-c", f"{forwarded} alcove run --rm busybox nothing").code == 127
        assert_refused(lab.run("bash", "-c", f"{forwarded} alcove logs far"), 1, "ALCOVE_HOST")
    lab.sh("rm /tmp/forwarded")


@pytest.mark.over_ssh
def test_later_calls_reuse_the_connection(lab, zone):
    lab.drop_connections()
    before = lab.count_logins()
    lab.sh("""alcove ps; alcove exec far true; alcove logs far
        python3 -c 'import alcove; alcove.Zone.connect("far").run("true")'""")
    assert lab.count_logins() == before + 1


@pytest.mark.over_ssh
def test_more_calls_at_once_than_sshd_has_sessions(lab, zone):
    assert lab.sh(f"alcove inspect {'far ' * 12} 2>&1 | grep -c '\"state\"'") == "12"


@pytest.mark.over_ssh
def test_the_audit_log_names_the_remote_user(lab, zone):
    zone.sh("echo from afar")
    lab.direct.check("alcove", "exec", "far", "true")
    afar, here = zone.audit("command")[-2:]
    assert (afar["remote_user"], afar["remote_address"]) == (remote.USER, "127.0.0.1")
    assert "remote_user" not in here


@pytest.mark.over_ssh
def test_a_dropped_connection_leaves_no_orphan_and_repeats_nothing(lab, zone):
    script = "echo ran >>/count; sleep 777 & echo ready; wait"
    program = ("import alcove; zone = alcove.Zone.create('busybox', name='far-sdk');"
               "zone.run('echo ready; sleep 777', on_stdout=lambda text: print(text, flush=True))")
    with (running(lab, "alcove", "exec", "far", "sh", "-c", script) as command,
          running(lab, "alcove", "run", "--rm", "--name", "far-rm", "busybox", "sh", "-c",
                  script) as run,
          running(lab, "python3", "-c", program) as sdk,
          running(lab, "alcove", "logs", "-f", "far") as logs):
        for each in command, run, sdk:
            read_until(each, b"ready\n")
        lab.direct.wait_for(f"pgrep -u {remote.USER} -f '^alcove logs'")
        lab.drop_connections()
        for each, code in (command, 125), (run, 125), (logs, 1), (sdk, 1):
            assert each.wait(timeout=120) == code
            assert b"was lost" in each.stderr.read()
    lab.direct.wait_for(f"""! alcove ps -a | grep far- &&
        ! alcove exec far pgrep -f 'sleep 77[7]' && ! pgrep -u {remote.USER}""")
    assert zone.sh("cat /count") == "ran"


@pytest.mark.over_ssh
def test_a_client_that_is_killed_with_its_input_backed_up_leaves_no_orphan(lab, zone):
    script = "exec alcove exec -i far sh -c 'sleep 2; echo ready; exec sleep 778' </dev/zero"
    with running(lab, "sh", "-c", f"{script} & read line; kill -KILL $!; read line") as command:
        read_until(command, b"ready\n")
        command.stdin.write(b"\n")
        lab.direct.wait_for("! alcove exec far pgrep -f 'sleep 77[8]'")


@pytest.mark.over_ssh
def test_leaving_on_purpose_keeps_the_zone(lab):
    with zones.named(lab, "left") as zone:
        with running(lab, "alcove", "run", "--rm", "-it", "--name", "left", "busybox", "sh",
                     terminal=True) as shell:
            read_until(shell, b"# ")
            shell.stdin.write(b"\x10\x11")
            assert shell.wait(timeout=120) == 0
        lab.drop_connections()
        assert zone.sh("echo alive") == "alive"


@pytest.mark.over_ssh
def test_images_and_reports_travel_between_files_that_the_host_cannot_read(lab, zone):
    try:
        lab.sh("""mkdir -p /root/own/layout; cd /root/own; alcove image save -o a.tar busybox
            alcove image load -t from-file a.tar
            tar -xf a.tar -C layout; alcove image load -t from-folder layout
            alcove report far >report; alcove audit verify report""")
        digests = {each["name"]: each["digest"] for each in ask(lab, "image", "ls", "--json")}
        assert len({digest for name, digest in digests.items() if "from-" in name}) == 1
        assert lab.sh("alcove run --rm from-folder echo runs") == "runs"
        here = lab.direct.check("alcove", "image", "save", "busybox").stdout
        assert lab.sh("sha256sum </root/own/a.tar").split()[0] == hashlib.sha256(here).hexdigest()
        assert lab.run("sh", "-c", "yes | alcove image load -t endless").code == 1
        assert_refused(lab.run("alcove", "image", "save", "missing"), 1, "missing")
    finally:
        lab.sh("rm -r /root/own; alcove image rm from-file from-folder || true")


@pytest.mark.over_ssh
def test_review_works_on_the_hosts_tree(lab):
    tree = f"/home/{remote.USER}/tree"
    lab.sh(f"install -d -o {remote.USER} {tree}")
    assert_refused(lab.run("alcove", "run", "-v", ".:/src", "busybox"), 125, "must be absolute")
    with zones.named(lab, "edit"):
        lab.sh(f"alcove run --name edit -v {tree}:/src:review busybox touch '/src/a; $b'")
        [change] = json.loads(lab.sh("alcove changes --json edit"))
        lab.check("alcove", "apply", "edit", change["path"])
        assert lab.sh(f"stat -c '%U %n' {tree}/*; rm -r {tree}") == f"{remote.USER} {tree}/a; $b"


@pytest.mark.over_ssh
def test_a_host_that_cannot_be_reached_says_why(lab):
    for address, cause in (("ssh://127.0.0.1:1", "Connection refused"),
                           ("ssh://nobody@127.0.0.1:2222", "Permission denied")):
        assert_refused(lab.run("env", f"ALCOVE_HOST={address}", "alcove", "ps"), 1, cause)
        assert_refused(lab.run("python3", "-c", f"import alcove; alcove.Host('{address}').zones()"),
                       1, cause)
