"""Zones for tests of what happens inside them. A boot is slow, so tests share one through exec."""
import contextlib
import json
import re
import socket
import struct

from agent_checks import READ_TIMEOUT

# As PID 1, sleep would ignore a stop, and the shell's trap makes it prompt.
IDLE = ["sh", "-c", "trap 'exit 0' TERM; sleep 1000000 & wait"]


class Zone:
    def __init__(self, lab, name):
        self.lab = lab
        self.name = name

    def exec(self, *command, options=(), **arguments):
        return self.lab.run("alcove", "exec", *options, self.name, *command, **arguments)

    def sh(self, script, options=()):
        """Runs a script that must succeed, and returns its output."""
        return self.lab.check("alcove", "exec", *options, self.name, "sh", "-ec", script).text

    @contextlib.contextmanager
    def plugged(self, end, *command):
        """Runs a command with a socket, which it takes over, as its input and output."""
        with end:
            process = self.lab.popen("alcove", "exec", "-i", self.name, *command,
                                     stdin=end, stdout=end)
        with process:
            try:
                yield
            finally:
                process.kill()

    @contextlib.contextmanager
    def dial(self, host, port):
        """A socket whose TCP connection is made inside the zone."""
        ours, theirs = socket.socketpair()
        with ours, self.plugged(theirs, "nc", host, str(port)):
            ours.settimeout(READ_TIMEOUT)
            yield ours

    def audit(self, kind):
        lines = self.lab.check("alcove", "audit", "--json", "--zone", self.name).text.splitlines()
        return [record for record in map(json.loads, lines) if record["type"] == kind]

    def remedy(self, denied):
        """What the table of denials says to do about the latest of those."""
        lines = self.lab.check("alcove", "denials", self.name).text.splitlines()
        return [cells[4] for line in lines if (cells := re.split("  +", line))[2] == denied][-1]

    def await_idle(self):
        """Until IDLE has set its trap, a stop is ignored."""
        self.sh("until grep -q '^SigCgt:.*[4-7c-f]...$' /proc/1/status; do usleep 20000; done")

    def inspect(self):
        return json.loads(self.lab.check("alcove", "inspect", self.name).stdout)

    def ending(self):
        """Waits for the end, and returns the exit code and the reason."""
        self.lab.check("alcove", "wait", self.name)
        status = self.inspect()
        return status["exit_code"], status["reason"]

    def console(self):
        return self.lab.check("alcove", "logs", "--console", self.name).text


@contextlib.contextmanager
def named(lab, name):
    """For a zone that the test starts itself. It is removed afterwards."""
    try:
        yield Zone(lab, name)
    finally:
        lab.run("alcove", "rm", "-f", name)


@contextlib.contextmanager
def started(lab, name, *options, image="busybox", command=IDLE):
    with named(lab, name) as zone:
        lab.check("alcove", "run", "-d", "--name", name, *options, image, *command)
        yield zone


def policy_option(lab, **policy):
    lab.write("/tmp/policy.json", json.dumps(policy).encode())
    return "--policy", "/tmp/policy.json"


def kernel_of(code, address=0x1000000):
    """An ELF file whose one segment is the code."""
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 2, 62, 1, address, 64, 0, 0,
                         64, 56, 1, 0, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 5, 120, 0, address, len(code), len(code), 1)
    return header + segment + code
