"""What the OCI runtime specification asks. Each test runs with alcove-oci and with runc."""
import json

import pytest

from engines import bundles
from engines.bundles import bind


@pytest.fixture(params=["alcove-oci", pytest.param("runc", marks=pytest.mark.slow)])
def runtime(request, engine_lab, bundle_root):
    with bundles.Runtime(engine_lab, request.param).tidy() as tested:
        yield tested


def refusal(result):
    assert result.code != 0
    return result.stderr.decode()


def hook(script, **more):
    return {"path": "/bin/sh", "args": ["sh", "-c", script], **more}


def test_the_lifecycle_and_its_states(runtime):
    container = runtime.container(annotations={"a.b": "c"}).create()
    state = container.state()
    assert (state["id"], state["status"], state["bundle"], state["annotations"]) == (
        container.id, "created", container.folder, {"a.b": "c"})
    assert state["ociVersion"].startswith("1.")
    assert container.read("pid") == str(state["pid"])
    assert container.read("out") == ""
    assert runtime.listed() == [container.id]

    container.must("start")
    runtime.lab.wait_for(f"grep ready {container.folder}/out")
    assert container.state()["status"] == "running"
    assert state["pid"] in json.loads(container.must("ps", options=["--format", "json"]))
    assert "already running" in refusal(container.verb("start"))
    assert "not stopped" in refusal(container.verb("delete"))
    assert "exists" in refusal(container.verb("create", options=["-b", container.folder]))
    assert container.state()["status"] == "running"

    container.must("kill", "TERM")
    container.await_stop()
    assert "container not running" in refusal(container.verb("kill", "KILL"))
    assert "stopped" in refusal(container.verb("start"))
    assert "stopped" in refusal(container.verb("exec", "true"))
    container.must("delete")
    for verb in ("state", "start", "kill", "delete"):
        assert "does not exist" in refusal(container.verb(verb))
    container.must("delete", options=["--force"])
    assert container.create().state()["status"] == "created"


def test_a_created_container_can_be_killed_and_never_runs(runtime):
    container = runtime.container().create()
    container.must("kill", "9")
    container.await_stop()
    assert container.read("out") == ""


@pytest.mark.parametrize("changes", [
    {"root": {"path": "missing"}}, {"root": None}, {"process": {"args": []}},
    {"process": {"cwd": "relative"}}, {"process": {"args": "sh"}},
    {"process": {"args": ["nosuch"]}}, {"mounts": [bind("/nosuch", "/mnt")]},
    {"process": {"rlimits": [{"type": "RLIMIT_NOSUCH", "soft": 1, "hard": 1}]}},
    {"linux": {"namespaces": [{"type": "mount"}, {"type": "mount"}]}},
    {"hooks": {"prestart": [hook("exit 1")]}},
    {"hooks": {"createRuntime": [hook("exec sleep 1000", timeout=1)]}},
], ids=json.dumps)
def test_a_failed_create_leaves_nothing(runtime, changes):
    linux = {"cgroupsPath": "/failed", **changes.get("linux", {})}
    container = runtime.container(**{**changes, "linux": linux})
    assert refusal(container.try_create())
    assert runtime.listed() == []
    runtime.lab.sh('test ! -e /sys/fs/cgroup/failed; test -z "$(alcove ps -aq)"')


def test_malformed_json_and_ids_are_refused(runtime):
    container = runtime.container()
    for name in ("a/b", "..", "a b"):
        result = runtime.call("create", "-b", container.folder, name)
        assert "invalid container ID" in refusal(result)
    runtime.lab.write(f"{container.folder}/config.json", b'{"ociVersion": ')
    assert refusal(container.try_create())
    assert runtime.listed() == []


def test_errors_reach_the_json_log(runtime):
    log = f"{bundles.FOLDER}/log.json"
    runtime.lab.check("rm", "-f", log)
    assert runtime.call("--log", log, "--log-format", "json", "state", "nosuch").code == 1
    entry = json.loads(runtime.lab.check("cat", log).text)
    assert entry["level"] == "error" and "does not exist" in entry["msg"] and entry["time"]


def test_hooks_run_in_order_with_the_state(runtime):
    def note(kind):
        return [hook(f'(echo {kind} $WORD; cat; echo) >> $BUNDLE/hooks', env=["WORD=given"])]

    kinds = ["prestart", "createRuntime", "poststart", "poststop"]
    inside = hook('cat > /dev/from-hook')
    container = runtime.container(
        "cat /dev/from-hook", hooks={kind: note(kind) for kind in kinds}
        | {"startContainer": [inside]}).create()
    pid = container.state()["pid"]
    assert container.read("hooks").count("given") >= 2
    container.must("start")
    container.await_stop()
    assert "poststop" not in container.read("hooks")
    container.must("delete")

    lines = container.read("hooks").splitlines()
    states = [json.loads(line) for line in lines[1::2]]
    assert lines[0::2] == [f"{kind} given" for kind in kinds]
    assert {(state["id"], state["bundle"]) for state in states} == {
        (container.id, container.folder)}
    assert (states[0]["pid"], states[-1]["status"]) == (pid, "stopped")
    assert json.loads(container.read("out"))["status"] == "created"


def test_the_process_is_as_configured(runtime):
    script = ("echo $$ $PWD $A $(hostname) $(umask) $(ulimit -Sn) $(ulimit -Hn); id -u; id -G;"
              "cat /proc/self/oom_score_adj /proc/sys/net/core/somaxconn;"
              "grep -E '^(Cap|NoNewPrivs)' /proc/1/status | cut -f2")
    capabilities = dict.fromkeys(("effective", "permitted", "inheritable", "ambient"), ["CAP_KILL"])
    lines = runtime.output_of(script, hostname="named", unknownMember=1, process={
        "cwd": "/tmp", "env": ["PATH=/bin", "A=1"], "noNewPrivileges": True, "oomScoreAdj": 300,
        "user": {"uid": 5, "gid": 6, "additionalGids": [7, 8], "umask": 0o27},
        "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 100, "hard": 200}],
        "capabilities": capabilities,
    }, linux={"sysctl": {"net.core.somaxconn": "77"}}).splitlines()
    assert lines[:5] == ["1 /tmp 1 named 0027 100 200", "5", "6 7 8", "300", "77"]
    assert [int(line, 16) for line in lines[5:]] == [0x20, 0x20, 0x20, 0x2023, 0x20, 1]


def test_run_carries_the_streams_and_the_exit_code(runtime):
    data = bytes(range(256)) * 4000
    result = runtime.container("cat; echo said >&2; exit 42").run(stdin=data)
    assert (result.code, result.stdout, result.stderr) == (42, data, b"said\n")
    assert runtime.listed() == []


def test_seccomp(runtime):
    profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["mkdir", "mkdirat", "from_the_future"], "action": "SCMP_ACT_ERRNO",
         "errnoRet": 28},
        {"names": ["kill"], "action": "SCMP_ACT_ERRNO",
         "args": [{"index": 1, "value": 10, "op": "SCMP_CMP_EQ"}]}]}
    container = runtime.container(linux={"seccomp": profile}).start()
    said = container.sh("exec 2>&1; ! mkdir /dev/x; ! kill -USR1 1; kill -0 1")
    assert "No space left" in said and "not permitted" in said


def test_mounts(runtime):
    container = runtime.container("""
        exec 2>&1; cat /data/in /single /data/inner/in; echo written > /data/out
        for path in /new /fixed/new /single /proc/sys/kernel/hostname /scratch/new; do
            (echo x > $path) 2>/dev/null && echo wrote $path
        done
        df -k /scratch | grep -c ' 1024 '; wc -c < /etc/group; ls /usr | wc -l
        for name in null zero full random urandom tty ptmx stdout; do ls /dev/$name; done | wc -l
        """, root={"readonly": True}, mounts=[
        bind("data", "/data"), bind("$BUNDLE/data", "/fixed", "ro"), bind("other", "/data/inner"),
        bind("data/in", "/single", "ro"),
        {"destination": "/scratch", "type": "tmpfs", "source": "tmpfs", "options": ["size=1m"]},
    ], linux={"maskedPaths": ["/etc/group", "/usr", "/nosuch"], "readonlyPaths": ["/proc/sys"]})
    runtime.lab.sh(f"cd {container.folder}; mkdir data other; echo a > data/in; echo b > other/in")
    assert container.run().text.splitlines() == [
        "a", "a", "b", "wrote /scratch/new", "1", "0", "0", "8"]
    assert container.read("data/out") == "written\n"


def test_exec(runtime):
    container = runtime.container(process={"env": ["PATH=/bin", "A=1"]}).start()
    options = ["--cwd", "/tmp", "-e", "B=2", "-u", "5:6", "-g", "7"]
    result = container.verb("exec", "sh", "-c", "cat; echo $PWD $A $B $(id -u) $(id -G); exit 3",
                            options=options, stdin=b"in ")
    assert (result.code, result.text) == (3, "in /tmp 1 2 5 6 7")
    assert "sleep 1000000" in container.sh("ps")
    assert container.verb("exec", "sh", "-c", "kill -TERM $$").code == 143
    result = container.verb("exec", "nosuch")
    assert result.code == 255 and b"executable file not found" in result.stderr

    process = {"args": ["/bin/sh", "-c", "echo $A$C; /bin/grep CapBnd /proc/self/status"],
               "cwd": "/", "env": ["C=3"]}
    runtime.lab.write(f"{container.folder}/process.json", json.dumps(process).encode())
    assert container.must("exec", options=["-p", f"{container.folder}/process.json"]).split() == [
        "3", "CapBnd:", "0000000000002023"]


def test_pause_and_resume(runtime):
    container = runtime.container("while :; do echo tick; usleep 50000; done").start()
    assert "not paused" in refusal(container.verb("resume"))
    container.must("pause")
    assert container.state()["status"] == "paused"
    assert "paused" in refusal(container.verb("exec", "true"))
    frozen = container.read("out")
    runtime.output_of("sleep 0.5")
    assert container.read("out") == frozen
    container.must("resume")
    runtime.lab.wait_for(f"test $(wc -c < {container.folder}/out) -gt {len(frozen)}")


def test_limits_hold_and_change(runtime):
    resources = {"memory": {"limit": 64 << 20}, "pids": {"limit": 50},
                 "cpu": {"quota": 90000, "period": 100000}}
    container = runtime.container(linux={"cgroupsPath": "/limited", "resources": resources}).start()

    def limits():
        return [*container.sh("cd /sys/fs/cgroup; cat memory.max pids.max").split(),
                runtime.lab.sh("cat /sys/fs/cgroup/limited/cpu.max")]

    assert limits() == [str(64 << 20), "50", "90000 100000"]
    container.must("update", options=["--memory", "32M", "--cpu-quota", "80000"])
    container.must("update", options=["-r", "-"], stdin=b'{"pids": {"limit": 40}}')
    assert limits() == [str(32 << 20), "40", "80000 100000"]
    stats = json.loads(container.must("events", options=["--stats"]))["data"]
    assert (stats["pids"]["current"], stats["memory"]["usage"]["limit"]) == (2, 32 << 20)
    assert stats["cpu"]["usage"]["total"] > 0 < stats["memory"]["usage"]["usage"]


def test_an_oom_kill_shows_in_the_engines_cgroup(runtime):
    container = runtime.container("exec tail /dev/zero", linux={
        "cgroupsPath": "/greedy", "resources": {"memory": {"limit": 32 << 20}}})
    assert container.verb("run", options=["--keep", "-b", container.folder]).code == 137
    runtime.lab.sh("grep '^oom_kill [1-9]' /sys/fs/cgroup/greedy/memory.events")


def test_signals_to_the_pid_are_the_workloads(runtime):
    container = runtime.container("trap 'echo heard' USR1; echo ready; "
                                  "while :; do sleep 1000 & wait; done").start()
    runtime.lab.check("kill", "-USR1", container.read("pid"))
    runtime.lab.wait_for(f"grep heard {container.folder}/out")
    runtime.lab.check("kill", "-KILL", container.read("pid"))
    container.await_stop()
    runtime.lab.wait_for('test -z "$(alcove ps -aq)"')


def test_the_terminal_goes_to_the_console_socket(runtime):
    # BusyBox's read misses a signal that comes just before it blocks.
    container = runtime.container(
        "trap 'stty size; seen=1' WINCH; tty; stty size; until [ $seen ]; do usleep 20000; done; "
        "read line; echo got $line",
        process={"terminal": True, "consoleSize": {"height": 30, "width": 90}})
    assert "console socket" in refusal(container.try_create())
    engine = """if 1:
        import os, socket, subprocess, sys, termios
        listener = socket.socket(socket.AF_UNIX)
        listener.bind("console")
        listener.listen()
        subprocess.run([*sys.argv[2:], "run", "-d", "--console-socket", "console", sys.argv[1]],
                       check=True)
        master = socket.recv_fds(listener.accept()[0], 4096, 1)[1][0]
        lines = open(master, "rb", buffering=0)
        print(lines.readline(), lines.readline())
        termios.tcsetwinsize(master, (40, 100))
        print(lines.readline())
        os.write(master, b"typed\\n")
        print(lines.readline(), lines.readline())"""
    said = runtime.lab.check("env", "-C", container.folder, "python3", "-c", engine, container.id,
                             *runtime.command).text
    assert said.replace("\\r\\n", "").splitlines() == [
        "b'/dev/pts/0' b'30 90'", "b'40 100'", "b'typed' b'got typed'"]


def test_features(runtime):
    features = json.loads(runtime.call("features").stdout)
    assert "poststop" in features["hooks"] and "rbind" in features["mountOptions"]
