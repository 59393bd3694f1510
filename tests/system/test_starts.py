"""A start that is slow holds up nobody else, and one that fails is tried again by its policy."""
import contextlib

import pytest

import zones
from agent_checks import assert_refused, await_status, read_until, running

AGENT = "$(cat /run/alcove-lab-agent.pid)"
TEMPLATE_CGROUP = "/sys/fs/cgroup/alcove/" + "0" * 64
AT_ONCE = 30  # What stalls here does so for good.


@contextlib.contextmanager
def stalled_template(lab):
    """The next template's VMM is born into a frozen cgroup."""
    lab.sh(f"alcove host info; mkdir {TEMPLATE_CGROUP}; echo 1 >{TEMPLATE_CGROUP}/cgroup.freeze")
    try:
        # A changed ingredient outdates the templates.
        lab.sh("touch /usr/lib/alcove/alcove-init; alcove run --rm busybox true")
        yield
    finally:
        lab.sh(f"echo 0 >{TEMPLATE_CGROUP}/cgroup.freeze; alcove host info")


def test_inspect_and_rm_answer_while_a_template_boots(lab):
    with zones.named(lab, "dropped"), zones.named(lab, "patient"), contextlib.ExitStack() as runs:
        with stalled_template(lab):
            dropped, patient = (
                runs.enter_context(running(lab, "alcove", "run", "--name", name, "busybox", "true"))
                for name in ("dropped", "patient"))
            lab.wait_for("[ $(alcove ps -a | grep -cE 'dropped|patient') = 2 ]")
            assert lab.sh("alcove inspect patient | jq -r .state", timeout=AT_ONCE) == "created"
            lab.check("alcove", "rm", "dropped", timeout=AT_ONCE)
        assert (dropped.wait(timeout=120), patient.wait(timeout=120)) == (125, 0)
        assert b"was removed" in dropped.stderr.read()
        assert "copy of a template" in zones.Zone(lab, "patient").console()


@contextlib.contextmanager
def stalled_mke2fs(lab):
    lab.write("/tmp/mke2fs", b"#!/bin/sh\ntouch /tmp/mke2fs.waits\n"
              b"while [ -e /tmp/mke2fs.waits ]; do sleep 0.1; done\nexit 1\n", 0o755)
    lab.sh("mv /sbin/mke2fs /sbin/mke2fs.real; mv /tmp/mke2fs /sbin/mke2fs")
    try:
        yield
    finally:
        lab.sh("mv /sbin/mke2fs.real /sbin/mke2fs; rm -f /tmp/mke2fs.waits")


@pytest.mark.parametrize("command", ["create --name slow --disk 77m busybox",
                                     "volume create --size 77m slow"])
def test_nobody_waits_for_anothers_mke2fs(lab, command):
    lab.sh("alcove create --name quick busybox; alcove rm quick")
    with stalled_mke2fs(lab), running(lab, "alcove", *command.split()):
        lab.wait_for("test -e /tmp/mke2fs.waits")
        assert_refused(lab.run("alcove", "inspect", "slow", timeout=AT_ONCE), 1, "no such zone")
        lab.sh("alcove volume create quick; alcove volume rm quick", timeout=AT_ONCE)


def test_a_pull_holds_up_no_start_that_has_the_image(lab):
    registry = ("import socket, time; server = socket.create_server(('127.0.0.1', 5077));"
                "print('up', flush=True); client = server.accept();"
                "print('asked', flush=True); time.sleep(1000)")
    image = "127.0.0.1:5077/slow"
    lab.check("alcove", "image", "load", "-t", image, "/usr/share/alcove-lab/busybox.tar")
    try:
        with running(lab, "python3", "-c", registry) as server:
            read_until(server, b"up\n")
            with running(lab, "alcove", "run", "--rm", "--pull=always", image) as puller:
                read_until(server, b"asked\n")
                assert lab.sh(f"alcove run --rm {image} echo hello", timeout=AT_ONCE) == "hello"
                assert puller.poll() is None
    finally:
        lab.check("alcove", "image", "rm", image)


@pytest.mark.parametrize("first, verb", [("create", "start"), ("run -d", "restart -t 0")])
def test_a_failed_start_is_tried_again_under_always(lab, first, verb):
    with zones.named(lab, "dogged") as zone:
        lab.check("alcove", *first.split(), "--name=dogged", "--restart=always", "busybox",
                  *zones.IDLE)
        disk = f"/var/lib/alcove/zones/{zone.inspect()['id']}/disk"
        lab.check("mv", disk, f"{disk}.away")
        assert_refused(lab.run("alcove", *verb.split(), "dogged"), 1, "cannot open disk")
        status = zone.inspect()
        assert (status["restarting"], status["reason"]) == (True, "boot-failed")
        lab.wait_for("[ $(alcove inspect dogged | jq .restart_count) -ge 2 ]")
        lab.check("mv", f"{disk}.away", disk)
        await_status(zone, state="running")
        assert zone.sh("echo up") == "up"


def test_a_failed_start_without_a_policy_changes_nothing(lab):
    with zones.named(lab, "meek") as zone:
        lab.sh("alcove create --name meek --kernel /dev/null busybox")
        assert_refused(lab.run("alcove", "start", "meek"), 1, "regular file")
        assert (zone.inspect()["state"], zone.inspect()["restarting"]) == ("created", False)


def test_a_restart_outlasts_a_shortage_of_threads(lab):
    starve = f"exec strace -f -o /dev/null -e inject=clone3,clone:error=EAGAIN -p {AGENT} 2>&1"
    with zones.started(lab, "starved", "--restart=always") as zone:
        status = zone.inspect()
        logged = int(lab.sh("wc -l </var/log/alcove-agent.log"))
        with running(lab, "sh", "-c", starve) as tracer:
            read_until(tracer, b"attached")
            lab.sh(f"kill -KILL {status['vmm_pid']}")
            lab.wait_for(f"tail -n +{logged} /var/log/alcove-agent.log | grep 'cannot restart'")
        lab.wait_for("alcove exec starved true", timeout=60)
        assert zone.inspect()["restart_count"] == 1
