"""What the tests of the agent and the CLI share."""
import contextlib
import json
import os
import select
import time

READ_TIMEOUT = 120
SETTINGS = "/etc/alcove/config.json"

FOOTPRINT = """
alcove host info --json | grep -E '"(zones|committed_bytes)"'
alcove ps -aq
ps -eo comm= | grep -E 'alcove-(vmm|share)' || true
find /sys/fs/cgroup/alcove -mindepth 1 -type d
find /var/lib/alcove/zones /run/alcove
"""
# An image may earn a template at any start. Each has some of the pool, and two descriptors.
ONE_AGENTS_FOOTPRINT = """
info=$(alcove host info --json)
jq '.pool_free_bytes + .template_bytes' <<<"$info"
agent=$(cat /run/alcove-lab-agent.pid)
# Its threads let go of their last descriptors just after they have answered.
until grep -q '^Threads:\\s5$' /proc/$agent/status; do sleep 0.05; done
# One of those five opens the audit log's files every few seconds, to sync them.
until open=$(ls -l /proc/$agent/fd) && ! grep -q /audit/ <<<"$open"; do sleep 0.05; done
echo $(($(wc -l <<<"$open") - 2 * $(jq .templates <<<"$info")))
"""


def ask(lab, *arguments):
    """Runs alcove, and parses its JSON."""
    return json.loads(lab.check("alcove", *arguments).stdout)


def await_status(zone, **expected):
    """Waits until "alcove inspect" shows these values."""
    deadline = time.monotonic() + READ_TIMEOUT
    while not expected.items() <= (status := zone.inspect()).items():
        assert time.monotonic() < deadline, status
        time.sleep(0.2)


def assert_refused(result, code, cause):
    assert (result.code, result.stdout) == (code, b""), result.stderr
    assert cause in result.stderr.decode()


@contextlib.contextmanager
def leaving_nothing(lab, same_agent=True, size="512m"):
    """Pool memory, processes, descriptors, cgroups and files must end as they began."""
    script = ONE_AGENTS_FOOTPRINT + FOOTPRINT if same_agent else FOOTPRINT
    # The first zone of a size leaves a template.
    before = lab.sh(f"alcove run --rm -m {size} busybox true; {script}")
    yield
    after = lab.sh(script)
    assert after == before, f"before:\n{before}\nafter:\n{after}"


@contextlib.contextmanager
def settings(lab, **changes):
    """Restarts the agent with these beside the lab's own, and again afterwards."""
    def restart_with(text):
        lab.write(SETTINGS, text.encode())
        lab.sh("alcove-lab-agent kill || true; alcove-lab-agent start")

    usual = lab.sh(f"cat {SETTINGS}")
    try:
        restart_with(json.dumps({**json.loads(usual), **changes}))
        yield
    finally:
        restart_with(usual)


@contextlib.contextmanager
def running(lab, *command, **options):
    """A command in dom0, which is killed if it is still there at the end."""
    with lab.popen(*command, bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, marker):
    """Returns the output up to and with the marker."""
    seen = b""
    while not seen.endswith(marker):
        assert select.select([process.stdout], [], [], READ_TIMEOUT)[0], f"stuck after {seen}"
        byte = os.read(process.stdout.fileno(), 1)
        assert byte, f"the output ended after {seen}: {process.stderr.read()}"
        seen += byte
    return seen
