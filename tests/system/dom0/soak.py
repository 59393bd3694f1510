"""Usage: soak.py COUNT SEED

Takes zones through mixed lifecycles while the agent and the helpers are killed at random. Prints
what it did as JSON, with each exit code that came out wrong.
"""
import collections
import concurrent.futures
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time

KILLED = 137
PATIENCE_SECONDS = 600
LOOP = "trap 'exit {}' TERM; echo ready; while :; do sleep 1000 & wait; done"
counts = collections.Counter()
# The zones whose VMM or file server was killed. Only they may end otherwise than they meant to.
victims = set()
is_over = threading.Event()


def alcove(*arguments):
    return subprocess.run(["alcove", *arguments], capture_output=True, text=True, timeout=300,
                          stdin=subprocess.DEVNULL)


def persist(*arguments):
    """Tries again for as long as the agent is away, as a careful client does."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while "the agent" in (done := alcove(*arguments)).stderr and done.returncode:
        # Each death of the agent ends a call, so one that hangs would never time out.
        assert time.monotonic() < deadline, done
        time.sleep(0.2)
    return done


def inspect(name):
    return json.loads(persist("inspect", name).stdout)


def start_once(name):
    """Returns whether the start was cut off, and turned out to have happened all the same."""
    while inspect(name)["state"] == "created":
        if not alcove("start", name).returncode:
            return False
    return True


def await_ready(name):
    while "ready" not in persist("logs", name).stdout and inspect(name)["state"] == "running":
        time.sleep(0.05)


def attached(name, code, options):
    done = alcove("run", "--rm", "--name", name, *options, "busybox", "sh", "-c",
                  f"echo ran; exit {code}")
    if done.returncode == 125 and "the agent" in done.stderr:
        counts["refused while the agent was away"] += 1
        persist("rm", "-f", name)
        return attached(f"{name}-again", code, options)
    return name, code, done.returncode if done.stdout == "ran\n" or name in victims else done


def detached(name, code, options, script, action=None):
    persist("create", "--name", name, *options, "busybox", "sh", "-c", script)
    was_cut_off = start_once(name)
    if action:
        await_ready(name)
    wanted = (action and action(name)) or code
    persist("wait", name)
    ended = inspect(name)
    persist("rm", "-f", name)
    # The workload never ran, and both the client and the record were told.
    if was_cut_off and "the agent stopped before" in (ended["message"] or ""):
        counts["cut off as it started"] += 1
        return detached(f"{name}-again", code, options, script, action)
    return name, wanted, ended["exit_code"]


def stop(name):
    """A zone whose VMM is killed as it resumes loses nothing, and can be tried again."""
    while "stays suspended" in persist("stop", "-t", "200", name).stderr and name in victims:
        counts["stayed suspended"] += 1


def kill(name):
    persist("kill", name)
    return KILLED


def pause_and_stop(name):
    persist("pause", name)
    persist("unpause", name)
    stop(name)


def exec_and_stop(name):
    done = persist("exec", name, "sh", "-c", "exit 7")
    stop(name)
    return None if done.returncode == 7 else f"7 from an exec, not {done}"


def suspend_and_stop(name):
    persist("suspend", name)
    persist("resume", name)
    stop(name)


def copy_and_stop(name, *verb):
    """The copy ends as its original does. One whose making was cut off is only removed."""
    copy = f"{name}-copy"
    is_made = not alcove(*verb, "--name", copy, name).returncode
    stop(name)
    if is_made:
        stop(copy)
        persist("wait", copy)
        counts["copies made"] += 1
    codes = {inspect(each)["exit_code"] for each in ([name, copy] if is_made else [])}
    persist("rm", "-f", copy)
    return f"one code, not {codes}" if len(codes) > 1 and not {name, copy} & victims else None


def fork_and_stop(name):
    return copy_and_stop(name, "fork")


def restore_and_stop(name):
    persist("snapshot", "create", name, name)
    wanted = copy_and_stop(name, "snapshot", "restore")
    persist("snapshot", "rm", name)
    return wanted


def live(number):
    chance = random.Random(f"{sys.argv[2]} {number}")
    name, code = f"soak-{number}", chance.randrange(100)
    options = chance.choices([[], ["-v", "/var/tmp:/mnt:ro"], ["-p", f"{20000 + number}:80"]],
                             [18, 1, 1])[0]
    kind = chance.choices([attached, detached, stop, kill, pause_and_stop, exec_and_stop,
                           suspend_and_stop, fork_and_stop, restore_and_stop], [15] + [1] * 8)[0]
    counts[kind.__name__] += 1
    if kind is attached:
        name, wanted, got = attached(name, code, options)
    elif kind is detached:
        name, wanted, got = detached(name, code, options, f"exit {code}")
    else:
        name, wanted, got = detached(name, code, options, LOOP.format(code), kind)
    if got == wanted or (name in victims and (got in (KILLED, 125) or isinstance(wanted, str))):
        return None
    complaint = f"{name} ({kind.__name__}): wanted {wanted}, got {got}"
    # The serial log shows it at once, where the report is an hour away.
    with open("/dev/console", "w") as console:
        print(complaint, file=console)
    return complaint


def kill_a_helper(chance):
    live_zones = [zone for zone in json.loads(alcove("ps", "--json").stdout or "[]")
                  if zone["name"].startswith("soak-")]
    for zone in chance.sample(live_zones, min(1, len(live_zones))):
        try:
            with open(f"/sys/fs/cgroup/alcove/{zone['id']}/cgroup.procs") as listing:
                pid = int(chance.choice(listing.read().split()))
            with open(f"/proc/{pid}/comm") as name:
                program = name.read().strip()
            if "gateway" not in program:
                victims.add(zone["name"])
            os.kill(pid, signal.SIGKILL)
            counts[f"killed {program}"] += 1
        except (OSError, IndexError):
            counts["ended before it could be killed"] += 1


def wreak_havoc():
    chance = random.Random(sys.argv[2])
    while not is_over.wait(chance.uniform(0, 4)):
        if chance.random() < 0.95:
            kill_a_helper(chance)
            continue
        for verb in ("kill", "start"):
            subprocess.run(["alcove-lab-agent", verb], check=True, stdout=subprocess.DEVNULL)
        counts["killed the agent"] += 1


def main():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        havoc = pool.submit(wreak_havoc)
        try:
            wrong = list(filter(None, pool.map(live, range(int(sys.argv[1])))))
        finally:
            is_over.set()
        havoc.result()
    print(json.dumps({"wrong": wrong, "counts": counts}))


if __name__ == "__main__":
    main()
