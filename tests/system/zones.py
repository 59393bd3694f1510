"""Zones for tests of what happens inside them. A boot is slow, so tests share one through exec."""
import contextlib
import json

# As PID 1, sleep would ignore a stop, and the shell's trap makes it prompt.
IDLE = ["sh", "-c", "trap exit TERM; sleep 1000000 & wait"]


class Zone:
    def __init__(self, lab, name):
        self.lab = lab
        self.name = name

    def exec(self, *command, options=(), **arguments):
        return self.lab.run("alcove", "exec", *options, self.name, *command, **arguments)

    def sh(self, script, options=()):
        """Runs a script that must succeed, and returns its output."""
        return self.lab.check("alcove", "exec", *options, self.name, "sh", "-ec", script).text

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
