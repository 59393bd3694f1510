"""A workload starts, is signalled and ends as it would under Docker."""
import pytest

import zones

AWKWARD = "it's \"quoted\"\n$and `more` " * 4000


@pytest.fixture(scope="module")
def zone(lab):
    options = ["-e", "KEPT=zone", "-e", "REPLACED=zone", "-w", "/work dir", "-u", "nobody"]
    with zones.started(lab, "processes", "--init", *options) as zone:
        yield zone


@pytest.mark.parametrize("options", [[], ["-t"]], ids=["pipes", "terminal"])
@pytest.mark.parametrize("command, code", [
    (["sh", "-c", "exit 42"], 42), (["nosuch"], 127), (["/bin/nosuch"], 127), (["/bin"], 126),
    (["/etc/passwd"], 126), (["sh", "-c", "kill -9 $$"], 137)])
def test_exec_exit_codes(zone, options, command, code):
    result = zone.exec(*command, options=options)
    assert result.code == code
    assert (command[0].encode() in result.stderr) == (code in (126, 127))


@pytest.mark.parametrize("arguments, code", [
    (["-t", "busybox", "sh", "-c", "exit 42"], 42), (["busybox", "nosuch"], 127),
    (["-t", "busybox", "/bin"], 126), (["-u", "nosuch", "busybox", "true"], 125)])
def test_run_exit_codes(lab, arguments, code):
    result = lab.run("alcove", "run", "--rm", *arguments)
    assert result.code == code
    assert bool(result.stderr) == (code != 42)


def test_stop_signals_only_the_main_process_once_and_then_kills(lab):
    script = ("(trap 'echo child' TERM; echo ready; while :; do sleep 0.1; done) &"
              "trap 'echo main' TERM; while :; do wait; done")
    with zones.started(lab, "stubborn", command=["sh", "-c", script]) as zone:
        lab.wait_for("alcove logs stubborn | grep ready")
        lab.check("alcove", "stop", "-t", "3", "stubborn")
        assert zone.ending() == (137, "signal")
        assert lab.check("alcove", "logs", "stubborn").text == "ready\nmain"


def test_the_command_is_pid_1_and_gets_its_settings_intact(lab):
    script = 'printf "%s|" $$ $# "$1" "$PWD" "$BIG"; cat /proc/cmdline >&2'
    result = lab.check("alcove", "run", "--rm", "-e", f"BIG={AWKWARD}", "-w", "/a b", "busybox",
                       "sh", "-c", script, "sh", "", "last")
    assert result.text == f"1|2||/a b|{AWKWARD}|"
    assert b"console=" in result.stderr
    assert not any(part in result.stderr for part in (b"quoted", b"/a b", b"printf"))


def test_init_reaps_orphans(zone):
    orphan = zone.sh("sleep 1000 >/dev/null 2>&1 & echo $!")
    assert zone.sh(f"grep PPid /proc/{orphan}/status; kill {orphan}") == "PPid:\t1"
    zone.lab.wait_for(f"alcove exec processes test ! -e /proc/{orphan}")


def test_init_passes_signals_on(lab):
    with zones.started(lab, "sleeper", "--init", command=["sleep", "1000"]) as zone:
        lab.check("alcove", "kill", "-s", "TERM", "sleeper")
        assert zone.ending()[0] == 143


def test_exec_inherits_the_zones_settings_unless_it_has_its_own(zone):
    script = 'echo "$KEPT $REPLACED $PWD $(id -u) $HOME"'
    assert zone.sh(script) == "zone zone /work dir 65534 /home"
    options = ["-e", "REPLACED=exec", "-w", "/tmp", "-u", "root"]
    assert zone.sh(script, options) == "zone exec /tmp 0 /root"


def test_a_process_starts_with_nothing_of_inits(zone):
    assert zone.exec("ls", "/proc/self/fd").text.split() == ["0", "1", "2", "3"]
    masks = zone.exec("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").text.split()[1::2]
    assert [int(mask, 16) for mask in masks] == [0, 0]
    umask, scheduling_policy = zone.sh("umask; cut -d' ' -f41 /proc/self/stat").split()
    assert (umask, scheduling_policy) == ("0022", "0")


def test_many_execs_run_at_once(lab, zone):
    script = "for n in $(seq 20); do alcove exec processes echo $n & done; wait"
    assert sorted(map(int, lab.sh(script).split())) == list(range(1, 21))


def test_an_exec_dies_with_its_zone(lab):
    with zones.started(lab, "brief") as zone:
        zone.await_idle()
        result = lab.run("alcove", "exec", "brief", "sh", "-c", "echo last; kill 1; sleep 1000")
        assert (result.code, result.text) == (137, "last")
