"""The lab itself: every other system test trusts what it reports."""
import fcntl
import os
import random
import re
import signal
import socket
import struct
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from alcove_lab import channel, machine
from alcove_lab.errors import LabError


def execute(lab, *command, stdin=b""):
    return lab.cli("exec", "--", *command, stdin=stdin)


@pytest.mark.parametrize("size", [0, 1, 65536, 65537, 3_000_000])
def test_streams_are_exact_and_apart(lab, size):
    data = random.Random(size).randbytes(size)
    result = execute(lab, "sh", "-c", "printf E >&2; tee /dev/stderr", stdin=data)
    assert result == channel.Result(0, data, b"E" + data)


@pytest.mark.parametrize("command, code", [
    (["sh", "-c", "exit 42"], 42),
    (["sh", "-c", "kill -9 $$"], 137),
    (["no-such-command"], 127),
    (["/etc"], 126),
])
@pytest.mark.parametrize("flags", [[], ["-t"]])
def test_exit_codes(lab, flags, command, code):
    assert lab.cli("exec", *flags, "--", *command).code == code


def test_arguments_arrive_intact(lab):
    arguments = ["", "a b", "--", "-t", "'\"\n$HOME", "é", "x" * 100_000]
    assert execute(lab, "printf", "%s\\0", *arguments).text.split("\0")[:-1] == arguments


def test_output_survives_input_that_is_never_read(lab):
    result = execute(lab, "head", "-c", "500000", "/dev/zero", stdin=bytes(5_000_000))
    assert result == channel.Result(0, bytes(500_000), b"")


def test_a_background_job_does_not_hold_up_the_exit(lab):
    pid = lab.sh("sleep infinity & echo $!")
    assert lab.run("kill", pid).code == 0


def test_commands_run_at_the_same_time(lab):
    meet = 'touch /run/meet/$0; until [ "$(ls /run/meet | wc -l)" = 6 ]; do sleep 0.2; done'
    lab.sh("mkdir /run/meet")
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: lab.run("sh", "-c", f"{meet}; echo $0", n), "012345"))
    lab.sh("rm -r /run/meet")
    assert [result.text for result in results] == list("012345")


def test_a_command_ends_with_its_client(lab):
    with lab.popen("sh", "-c", "echo $$; exec sleep infinity") as client:
        pid = int(client.stdout.readline())
        client.kill()
    lab.wait_for(f"[ ! -e /proc/{pid} ]")


def test_ctrl_c_reaches_the_command(lab):
    with lab.popen("sh", "-c", "trap 'exit 7' INT; echo; while :; do sleep 1; done") as client:
        client.stdout.readline()
        client.send_signal(signal.SIGINT)
        assert client.wait(120) == 7


def test_a_terminal_has_the_size_of_ours_and_follows_it(lab):
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    script = "trap 'stty size; exit' WINCH; stty size; for i in $(seq 100); do sleep 1; done"
    with open(ours), open(theirs), lab.popen("sh", "-c", script, terminal=True,
                                             stdin=theirs) as client:
        assert client.stdout.readline() == b"30 100\r\n"
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 50, 132, 0, 0))
        client.send_signal(signal.SIGWINCH)
        assert client.stdout.readline() == b"50 132\r\n"


def test_put_keeps_contents_and_mode(lab, tmp_path):
    file = tmp_path / "a file"
    file.write_bytes(random.randbytes(200_000))
    file.chmod(0o751)
    assert lab.cli("put", file, "/run/put/new/").code == 0
    assert lab.check("cat", "/run/put/new/a file").stdout == file.read_bytes()
    assert lab.sh("stat -c %a /run/put/new/*; rm -r /run/put") == "751"


def test_put_reports_failure_on_either_side(lab, tmp_path):
    assert b"No such file" in lab.cli("put", tmp_path / "missing", "/run/x").stderr
    assert lab.cli("put", __file__, "/proc/x").code == 125


def test_a_client_without_the_token_gets_nothing(lab):
    with socket.create_connection(("127.0.0.1", lab.state.running_instance().port), 120) as peer:
        peer.sendall(channel.frame(channel.TOKEN, b"wrong"))
        assert peer.recv(1) == b""


def test_dom0_has_the_promised_tools(lab):
    tools = ["bash", "python3", "curl", "openssl", "ip", "jq"]
    assert len(lab.check("which", *tools).text.split()) == len(tools)


def test_a_second_up_leaves_the_running_lab_alone(lab):
    result = lab.cli("up", "--plain")
    assert result.code == 125 and b"already running" in result.stderr
    assert lab.sh("echo alive") == "alive"


@pytest.mark.parametrize("arguments, message", [
    ("up --cpu arm", "invalid choice"),
    ("up --cpus 0", "above 0"),
    ("up --cpus 65", "at most 64"),
    ("up --memory lots", "not a size"),
    ("up --memory 64m", "at least 512M"),
    ("up --numa 0", "above 0"),
    ("up --numa 3 --cpus 2", "--numa must be at most 2"),
    ("up --numa 65", "--numa must be at most 64"),
    ("up --numa 8 --memory 512m", "needs --memory of at least 1024M"),
    ("up --cpu intel --accel tcg --numa 2", "--numa needs QEMU"),
    ("up --with a;b", "not a list of packages"),
    ("up --share /no/such/folder", "not a folder"),
    ("up --cpu intel --accel tcg --share /usr", "--share needs QEMU"),
    ("up --cpu intel --accel tcg --memory 2.5GiB", "needs QEMU"),
    ("up --plain --hypervisor-args smt=on", "boots no hypervisor"),
    ("exec -- true", "no lab is running"),
    ("reboot", "there is no lab"),
    ("log", "no lab has run"),
])
def test_bad_requests_are_refused_and_leave_nothing(new_lab, arguments, message):
    lab = new_lab(boot=False)
    result = lab.cli(*arguments.split())
    assert result.code != 0 and message in result.stderr.decode()
    assert not list(lab.state.folder.iterdir())


@pytest.mark.parametrize("ours, asked, chosen", [
    (None, {}, ("amd", "tcg")),
    (None, {"accel": "kvm"}, ("amd", "kvm-in-tcg")),
    ("amd", {}, ("amd", "kvm")),
    ("amd", {"cpu": "intel"}, ("intel", "tcg")),
    ("intel", {"accel": "kvm"}, ("intel", "kvm")),
    ("intel", {"accel": "tcg"}, ("amd", "tcg")),
    ("intel", {"accel": "kvm", "cpu": "amd"}, ("amd", "kvm-in-tcg")),
])
def test_the_machine_follows_what_our_kvm_offers(monkeypatch, ours, asked, chosen):
    monkeypatch.setattr(machine, "nested_kvm_vendor", lambda: ours)
    wanted = machine.Machine(**asked)
    wanted.resolve()
    assert (wanted.cpu, wanted.accel) == chosen


@pytest.mark.parametrize("asked, message", [
    ({"cpu": "intel"}, "offers no VT-x"),
    ({"gdb": True}, "--gdb cannot reach"),
])
def test_what_kvm_in_the_emulator_lacks_is_refused(monkeypatch, asked, message):
    monkeypatch.setattr(machine, "nested_kvm_vendor", lambda: None)
    with pytest.raises(LabError, match=message):
        machine.Machine(accel="kvm", **asked).resolve()


def test_a_boot_that_hangs_shows_each_cpu_and_its_timer(new_lab):
    result = new_lab(boot=False).cli("up", "--plain", "--emulator-args=-S", "--timeout=5")
    assert result.code == 125 and b"the boot took over 5 s" in result.stderr
    # Only the second CPU waits to be started.
    assert re.findall(rb"CPU (\d): EIP=.* HLT=(\d)", result.stderr) == [(b"1", b"1"), (b"0", b"0")]
    assert re.findall(rb"CPU (\d): Timer .* current_count", result.stderr) == [b"1", b"0"]


def test_a_panic_fails_the_boot_and_leaves_only_logs(new_lab):
    lab = new_lab(boot=False)
    result = lab.cli("up", "--plain", "--kernel-args", "rdinit=/missing")
    assert result.code == 125 and b"the boot failed: Kernel panic" in result.stderr
    assert {file.name for file in lab.state.folder.iterdir()} == {"serial.log", "emulator.log"}


def reaches_this_machine(lab):
    """The emulator shows this machine's loopback interface to dom0 as its router."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"/dev/tcp/10.0.2.2/{server.getsockname()[1]}"
        return lab.run("timeout", "5", "bash", "-c", f": >{address}").code == 0


def test_nothing_leaves_the_machine_by_default(lab):
    assert not reaches_this_machine(lab)


def test_options_hold_and_the_disk_lasts_across_a_reboot(new_lab, tmp_path):
    (tmp_path / "from-host").write_text("shared")
    lab = new_lab("--plain", "--online", "--cpus=3", "--memory=1g", "--firmware=uefi",
                  "--numa=2", f"--share={tmp_path}")
    first_boot = lab.sh("echo kept >/root/file; cat /proc/sys/kernel/random/boot_id")
    lab.reboot()
    assert lab.sh("cat /proc/sys/kernel/random/boot_id") != first_boot
    assert lab.sh("nproc; cat /root/file /share/from-host").split() == ["3", "kept", "shared"]
    assert 800_000 < int(lab.sh("grep MemTotal /proc/meminfo").split()[1]) < 1024 * 1024
    assert lab.sh("cat /sys/devices/system/node/node*/cpulist").split() == ["0", "1-2"]
    node_kib = lab.sh("awk '/MemTotal/ { print $4 }' /sys/devices/system/node/node*/meminfo")
    assert [350_000 < int(kib) <= 512 * 1024 for kib in node_kib.split()] == [True, True]
    assert lab.run("test", "-d", "/sys/firmware/efi").code == 0
    assert reaches_this_machine(lab)
    assert "running" in lab.cli("monitor", "info", "status").text

    emulator = lab.state.running_instance()
    lab.down()
    assert not emulator.is_running() and not lab.state.disk.exists()
