"""An idle zone gives up the pages that it has only read, and dozes through its kernel's chores."""
import contextlib

import zones

MIB = 1 << 20
# Its watchdog would wake it every five seconds.
STILL_SECONDS = 6
COARSE_WAITS = {
    "receive": """
import socket, struct
ours, theirs = socket.socketpair()
ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 20, 0))
try:
    ours.recv(1)
except BlockingIOError:
    pass
""",
    "terminal": """
import os, termios, tty
master, slave = os.openpty()
tty.setraw(slave)
modes = termios.tcgetattr(slave)
modes[6][termios.VMIN], modes[6][termios.VTIME] = 0, 200
termios.tcsetattr(slave, termios.TCSANOW, modes)
os.read(slave, 1)
""",
    # The server never reads, and so the client's own time-out ends the connection.
    "connection": """
import select, socket
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
client.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 20000)
client.setblocking(False)
client.send(bytes(32 << 20))
select.select([client], [], [])
""",
}


def command_for_wakings(zone):
    """The VMM's first thread runs no vCPU, and looks at dom0's clock now and then."""
    pid = zone.inspect()["vmm_pid"]
    return f"grep . /proc/{pid}/task/*/schedstat | grep -v /task/{pid}/"


def await_doze(zone):
    wakings = command_for_wakings(zone)
    zone.lab.wait_for(f'before=$({wakings}); sleep {STILL_SECONDS}; [ "$({wakings})" = "$before" ]',
                      timeout=300)


def test_an_idle_zone_is_small_and_never_woken_and_is_so_again_after_an_exec(lab):
    with zones.started(lab, "small", command=["sleep", "1000"]) as zone:
        for _ in range(2):
            await_doze(zone)
            assert zone.inspect()["resident_bytes"] < 6 * MIB
            assert zone.sh("echo awake") == "awake"


def test_a_new_agent_wakes_no_zone_and_renews_its_identity_once_something_does(lab):
    token = "cat /run/alcove/identity/token"
    with zones.started(lab, "adopted", command=["sleep", "1000"]) as zone:
        old = zone.sh(token)
        await_doze(zone)
        before = lab.sh(wakings := command_for_wakings(zone))
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start; alcove host info")
        assert lab.sh(wakings) == before
        lab.wait_for(f"[ $(alcove exec adopted {token}) != {old} ]")


def test_whatever_a_dozing_zone_waits_for_wakes_it(lab):
    lab.sh("mkdir -p /tmp/watched; touch /tmp/watched/file")
    # Each then needs a timer of its own, which a zone that dozed on would miss.
    waits = {
        "port": (["-p", "18471:80"], "nc -lp 80 </dev/null", ": >/dev/tcp/127.0.0.1/18471"),
        "input": (["-i"], "head -n1", "echo | alcove attach input"),
        "file": (["-v", "/tmp/watched:/w"], "inotifyd - /w/file:D", "rm /tmp/watched/file"),
    }
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(zones.started(
            lab, name, *options, command=["sh", "-c", f"{wait}; sleep 1; exit 7"]))
            for name, (options, wait, _) in waits.items()]
        for zone in started:
            await_doze(zone)
        for zone in started:
            lab.run("bash", "-c", waits[zone.name][2])
            assert zone.ending() == (7, "exited")


def test_no_timer_of_a_workloads_is_slept_through(lab, debian_image):
    with contextlib.ExitStack() as stack:
        exact = stack.enter_context(zones.started(lab, "exact", command=["sleep", "35"]))
        coarse = [stack.enter_context(zones.started(lab, name, image=debian_image,
                                                    command=["python3", "-c", script]))
                  for name, script in COARSE_WAITS.items()]
        assert [zone.ending() for zone in (*coarse, exact)] == [(0, "exited")] * 4


def test_what_a_zone_wrote_is_on_its_disk_before_it_dozes(lab):
    with zones.started(lab, "writer", command=["sh", "-c", "echo kept >/file; sleep 1000"]) as zone:
        await_doze(zone)
        lab.check("kill", "-KILL", str(zone.inspect()["vmm_pid"]))
        zone.ending()
        lab.check("alcove", "cp", "writer:/file", "/tmp/kept")
    assert lab.sh("cat /tmp/kept; rm /tmp/kept") == "kept"
