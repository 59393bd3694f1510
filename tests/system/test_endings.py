"""However a run ends, what its workload wrote is kept, or the command says that it is not."""
import hashlib

import pytest

import zones
from agent_checks import ask, assert_refused, await_status, leaving_nothing, settings

# Nothing is written before the end, and then for longer than any fixed wait would allow.
SLOW_DISK = ["--rate", "disk_bytes=1m", "--sysctl", "vm.dirty_background_ratio=90",
             "--sysctl", "vm.dirty_ratio=90"]
# Names each file once it is closed.
WRITER = """cd {folder}; seq 200000 | head -c 1048576 >/dev/shm/one
for n in $(seq {files}); do cp /dev/shm/one $n; echo $n; done
exec sleep 100000"""
# A process that SIGKILL cannot end: it waits to write to a file system that is frozen for good.
NEVER_END = """
truncate -s 8M /disk; mke2fs -F /disk >/dev/null; mkdir /frozen; mount -o loop /disk /frozen
fsfreeze --freeze /frozen; touch /frozen/file >/dev/null 2>&1 &
until grep -q '^State:.D' /proc/$!/status; do usleep 10000; done"""


@pytest.fixture
def volume(lab):
    yield "-vkept:/v"
    lab.run("alcove", "volume", "rm", "kept")


def on_volume(lab, script):
    """Read-only, which also needs a journal that was emptied."""
    return lab.check("alcove", "run", "--rm", "-vkept:/v:ro", "busybox", "sh", "-c", script).text


def writer(folder, files):
    return ["sh", "-c", WRITER.format(folder=folder, files=files)]


def test_a_slow_flush_is_never_cut(lab, volume):
    """By a stop, on a volume, and by a timeout, on the zone's own disk; at once, to save time."""
    digest = hashlib.md5(b"".join(b"%d\n" % n for n in range(1, 200001))[:1 << 20]).hexdigest()
    with zones.started(lab, "late", "--timeout=20s", *SLOW_DISK, command=writer("/tmp", 6)) as late:
        with zones.started(lab, "stopped", volume, *SLOW_DISK, command=writer("/v", 15)) as stopped:
            lab.wait_for("alcove logs stopped | grep -x 15")
            lab.check("alcove", "stop", "-t0", "stopped")
            assert stopped.ending() == (137, "signal")
        assert on_volume(lab, "md5sum /v/*").split()[::2] == [digest] * 15
        assert late.ending() == (137, "timeout")
        closed = lab.check("alcove", "logs", "late").text.split()
        digests = lab.sh("alcove cp late:/tmp /tmp/late; cd /tmp/late;"
                         f"md5sum {' '.join(closed)}; rm -r /tmp/late")
        assert closed and digests.split()[::2] == [digest] * len(closed)


def test_a_forced_end_keeps_what_was_written_to_a_volume(lab, volume):
    endings = {"removed": "alcove rm -f writer",
               "paused": "alcove pause writer; alcove rm -f writer",
               "terminated": "kill -TERM $pid; alcove wait writer"}
    for name, ending in endings.items():
        with zones.started(lab, "writer", volume) as zone:
            zone.sh(f"echo {name} >>/v/new")
            lab.sh(f"pid={zone.inspect()['vmm_pid']}; {ending}")
    assert on_volume(lab, "cat /v/new").split() == list(endings)


def test_a_zone_that_will_not_flush_is_destroyed_and_the_command_says_so(lab, volume):
    cut = "destroyed before it had flushed"
    with zones.started(lab, "stopped", "--privileged") as stopped, \
            zones.started(lab, "removed", "--privileged", volume) as removed:
        for zone in stopped, removed:
            zone.sh(NEVER_END)
        with lab.popen("alcove", "rm", "-f", "removed") as removal:
            assert_refused(lab.run("alcove", "stop", "-t0", "stopped"), 1, cut)
            assert cut in removal.communicate(timeout=300)[1].decode() and removal.returncode == 1
        assert stopped.ending() == (137, "destroyed")
        assert_refused(lab.run("alcove", "inspect", "removed"), 1, "no such zone")


def test_a_removal_without_a_flush_needs_nothing_of_the_vmm(lab):
    with leaving_nothing(lab), zones.started(lab, "stuck") as zone:
        lab.sh(f"kill -STOP {zone.inspect()['vmm_pid']}")
        assert lab.check("alcove", "rm", "-f", "--no-flush", "stuck").stderr == b""


def test_an_interrupt_at_any_moment_of_a_start_ends_the_run(lab):
    script = """
import signal, subprocess, time
for step in range(22):
    run = subprocess.Popen("alcove run --rm --init --name hasty busybox sleep 999".split())
    time.sleep(0.02 + step * 0.02)
    run.send_signal(signal.SIGINT)
    assert run.wait(100) in (130, -signal.SIGINT), (step, run.returncode)
    while subprocess.run("alcove ps -aq".split(), capture_output=True).stdout:
        time.sleep(0.05)
"""
    with zones.named(lab, "hasty"), leaving_nothing(lab):
        lab.check("python3", "-c", script, timeout=300)


def test_a_shutdown_stops_and_flushes_zones_and_keeps_their_policies(lab):
    options = {"plain": [], "doomed": ["--rm"], "failing": ["--restart=on-failure"],
               "unless": ["--restart=unless-stopped"], "rested": ["--restart=unless-stopped"]}
    # Each ends only once all have been told to, which needs them to be stopped in parallel.
    command = ["sh", "-c", "trap 'touch /mnt/$0; until [ $(ls /mnt | wc -l) = 4 ]; do usleep 50000;"
               " done; echo kept >/note; exit 0' TERM; echo up; sleep 1000000 & wait"]
    try:
        lab.sh("mkdir /tmp/told")
        for name, extra in options.items():
            lab.check("alcove", "run", "-d", "--name", name, "-v/tmp/told:/mnt",
                      "--stop-timeout=100", *extra, "busybox", *command, name)
            lab.wait_for(f"alcove logs {name} | grep up")
        lab.check("alcove", "kill", "rested")
        with settings(lab):
            lab.check("alcove", "host", "stop", timeout=300)
            codes = {zone["name"]: zone["exit_code"] for zone in ask(lab, "ps", "-a", "--json")}
            assert codes == {"plain": 0, "failing": 0, "unless": 0, "rested": 137}
            assert_refused(lab.run("alcove", "start", "plain"), 1, "shutting down")
        # The first of these finds its zone still booting, and waits for it.
        for name in "failing", "unless":
            await_status(zones.Zone(lab, name), state="running")
            assert zones.Zone(lab, name).sh("cat /note") == "kept"
        assert [zone["name"] for zone in ask(lab, "ps", "--json")] == ["unless", "failing"]
    finally:
        lab.sh(f"alcove rm -f {' '.join(options)}; rm -r /tmp/told")


@pytest.mark.slow
def test_a_power_cut_keeps_all_but_the_last_seconds_of_the_log(new_lab):
    lab = new_lab()
    # Or dom0 might write the log out of its own accord.
    lab.sh("sysctl vm.dirty_writeback_centisecs=0; alcove host info; sync")
    lab.sh("alcove run -d --name chatty busybox sh -c 'for n in $(seq 999); do echo $n; sleep 1;"
           " done'")
    lab.wait_for("alcove logs chatty | grep -x 12")
    lab.reboot("--hard")
    assert lab.sh("alcove logs chatty").split()[:5] == list("12345")


def test_a_zones_clock_follows_dom0s_across_a_step(lab):
    within_a_second = ("before=$(date +%s); zone=$(alcove exec timely date +%s);"
                       "[ $zone -ge $((before - 1)) ] && [ $zone -le $(($(date +%s) + 1)) ]")
    with zones.started(lab, "timely"):
        lab.check("date", "-s", "+2 minutes")
        try:
            lab.wait_for(within_a_second, timeout=30)
        finally:
            lab.check("date", "-s", "-2 minutes")
        lab.wait_for(within_a_second, timeout=30)
