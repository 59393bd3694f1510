"""Every byte of a workload's input and output arrives, once, on the right stream."""
import hashlib
import random

import pytest

import zones
from alcove_lab import remote

SEQ_BYTES = 1288895
SEQ_DIGEST = hashlib.sha256("".join(f"{n}\n" for n in range(1, 200001)).encode()).hexdigest()
SLOW_READER = """python3 -c '
import os, sys, time
while chunk := os.read(0, 8192):
    sys.stdout.buffer.write(chunk)
    time.sleep(0.01)'"""


@pytest.fixture(scope="module")
def zone(lab):
    with zones.started(lab, "streams") as zone:
        yield zone


def digest(lab, pipeline):
    return lab.sh(f"{pipeline} | sha256sum").split()[0]


def test_run_and_logs_give_all_output_even_to_a_slow_reader(lab):
    with zones.named(lab, "seq"):
        run = "alcove run --name seq busybox sh -c 'seq 1 200000; seq 1 200000 >&2'"
        assert digest(lab, f"{run} 2>/tmp/seq.err | {SLOW_READER}") == SEQ_DIGEST
        assert digest(lab, "(cat /tmp/seq.err; rm /tmp/seq.err)") == SEQ_DIGEST
        assert digest(lab, "alcove logs seq 2>/dev/null") == SEQ_DIGEST
        assert digest(lab, "alcove logs seq 2>&1 >/dev/null") == SEQ_DIGEST


@pytest.mark.parametrize("reader", ["cat", SLOW_READER], ids=["fast", "slow"])
def test_exec_gives_all_output(lab, zone, reader):
    assert digest(lab, f"alcove exec streams seq 1 200000 | {reader}") == SEQ_DIGEST
    to_stderr = "alcove exec streams sh -c 'seq 1 200000 >&2' 2>&1 >/dev/null"
    assert digest(lab, f"{to_stderr} | {reader}") == SEQ_DIGEST


@pytest.mark.slow
def test_output_is_complete_every_time(lab):
    for turn in range(30):
        reader = SLOW_READER if turn % 3 == 0 else "cat"
        assert digest(lab, f"alcove run --rm busybox seq 1 200000 | {reader}") == SEQ_DIGEST


@pytest.mark.parametrize("count", [0, 65536, 65537])
def test_exec_input_ends_after_its_last_byte(lab, zone, count):
    assert lab.sh(f"head -c {count} /dev/zero | alcove exec -i streams wc -c") == str(count)


@pytest.mark.parametrize("count", [
    0, pytest.param(65536, marks=pytest.mark.slow), pytest.param(65537, marks=pytest.mark.slow),
    20_000_000])
def test_run_input_ends_after_its_last_byte(lab, count):
    assert lab.sh(f"head -c {count} /dev/zero | alcove run --rm -i busybox wc -c") == str(count)


def test_random_bytes_pass_unchanged_and_alone(lab):
    data = random.Random(1).randbytes(2_000_000)
    script = "echo '<0>from the kernel' >/dev/kmsg; echo noise >&2; cat"
    result = lab.check("alcove", "run", "--rm", "-i", "--privileged", "busybox", "sh", "-c", script,
                       stdin=data)
    assert hashlib.sha256(result.stdout).digest() == hashlib.sha256(data).digest()
    assert result.stderr == b"noise\n"


def test_input_that_the_workload_leaves_unread_holds_nothing_up(lab, zone):
    assert lab.sh("alcove exec -i streams head -c 3 < <(yes)") == "y\ny"


def test_a_stalled_reader_holds_up_only_its_own_process(lab, zone):
    copies = 5 if isinstance(lab, remote.OverSsh) else 2  # more than the buffers hold
    flood = f"seq 1 200000 >/tmp/part; cat {'/tmp/part ' * copies}& touch /tmp/began; wait"
    gate = "until [ -e /tmp/gate ]; do sleep 0.2; done; rm /tmp/gate; wc -c"
    with lab.popen("bash", "-c", f"alcove exec streams sh -c '{flood}' | ({gate})") as stalled:
        try:
            lab.wait_for("alcove exec streams test -e /tmp/began")
            assert zone.sh("pidof cat >/dev/null && echo blocked") == "blocked"
        finally:
            lab.check("touch", "/tmp/gate")
        assert int(stalled.communicate(timeout=120)[0]) == copies * SEQ_BYTES


def test_an_exec_ends_though_its_children_keep_its_output_open(zone):
    assert zone.sh("sleep 1000 & echo done") == "done"


def test_any_user_can_reopen_its_streams(zone):
    script = "cat /dev/stdin >/dev/stdout; echo b >/dev/stderr"
    result = zone.exec("sh", "-ec", script, options=["-i", "-u", "nobody"], stdin=b"a")
    assert (result.code, result.stdout, result.stderr) == (0, b"a", b"b\n")


@pytest.mark.parametrize("verb", ["run --rm -it busybox", "exec -it streams"])
def test_a_terminal_follows_a_resize_and_takes_input(lab, zone, verb):
    script = ('trap "stty size; read line; exit \\$line" WINCH; stty size;'
              "while :; do sleep 0.1; done")
    command = f"stty rows 24 cols 80; tty; exec timeout --foreground 100 alcove {verb} sh -c \"$0\""
    with lab.popen("bash", "-c", command, script, terminal=True) as process:
        terminal = process.stdout.readline().decode().strip()
        assert process.stdout.readline().strip() == b"24 80"
        lab.check("stty", "-F", terminal, "cols", "132")
        assert process.stdout.readline().strip() == b"24 132"
        process.stdin.write(b"7\n")
        process.stdin.flush()
        assert process.wait(timeout=120) == 7
