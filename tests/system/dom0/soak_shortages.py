"""Usage: soak_shortages.py COUNT SEED

Ends zones in every way while they write files and send bytes, and while others use up the pool and
dom0's disk. A workload names each file once it is closed and each stream once it is sent; all that
it named must have arrived. Prints what it did as JSON, with whatever was lost.
"""
import collections
import concurrent.futures
import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

SINK = ("198.51.100.9", 9000)
FILLER = Path("/var/lib/filler")
DISK_RESERVE = 512 << 20
MIB = 1 << 20
LINES_PER_FILE = 4000
WORKLOAD = """
[ -e /restarted ] && exec sleep 100000
: >/restarted; trap 'exit 3' TERM; mkdir -p /data; cd /data
[ {stream} = 0 ] || {{ nc {host} {port} -e seq {seed} $(({seed} + {stream})) && echo sent; }}
for n in $(seq {files}); do seq $(({seed} + n)) $(({seed} + n + {lines})) >$n && echo $n; done
{last}"""
BYSTANDER = """
seq 500000 >/dev/shm/kept; n=0
while [ ! -e /dev/shm/enough ]; do n=$((n + 1)); echo $n >>/ticks; echo $n; sync; sleep 1; done
seq 500000 | cmp /dev/shm/kept && seq $n | cmp /ticks"""
counts = collections.Counter()
streams = {}  # by their first number: the bytes, and whether the end was clean
is_over = threading.Event()


def numbers(first, last):
    return b"".join(b"%d\n" % number for number in range(first, last + 1))


def alcove(*arguments, check=True):
    """Tries again while the host has no room to start anything."""
    while True:
        done = subprocess.run(["alcove", *arguments], capture_output=True, text=True, timeout=900,
                              stdin=subprocess.DEVNULL)
        if not done.returncode or not ("host is full" in done.stderr or "No space" in done.stderr):
            assert not (check and done.returncode), done
            return done
        counts["refused for lack of room"] += 1
        time.sleep(0.5)


def inspect(name):
    return json.loads(alcove("inspect", name).stdout)


def read_slowly(connection):
    received, is_clean = b"", False
    with connection, contextlib.suppress(ConnectionError):
        while data := connection.recv(65536):
            received += data
            time.sleep(0.1)
        is_clean = True
    if received:
        streams[int(received.split(b"\n")[0])] = received, is_clean


def serve(listener):
    while True:
        threading.Thread(target=read_slowly, args=[listener.accept()[0]], daemon=True).start()


def check_files(folder, seed, closed):
    for n in closed:
        assert (folder / str(n)).read_bytes() == numbers(seed + n, seed + n + LINES_PER_FILE), n
    counts["files checked"] += len(closed)


def check_stream(seed, length):
    deadline = time.monotonic() + 120
    while seed not in streams:
        assert time.monotonic() < deadline, "the stream never ended"
        time.sleep(0.1)
    received, is_clean = streams.pop(seed)
    assert is_clean and received == numbers(seed, seed + length), f"{len(received)} bytes came"
    counts["streams checked"] += 1


def start_and_end(name, ending, chance):
    """Returns what the workload said."""
    while True:
        with subprocess.Popen(["alcove", "start", "-a", name], bufsize=0, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, stdin=subprocess.DEVNULL) as client:
            said = client.stdout.readline()
            if said and ending not in ("exit", "timeout"):
                time.sleep(chance.uniform(0, 0.3))
                alcove(*ending.split(), name)
            rest, complaint = client.communicate(timeout=900)
        if said or not (b"host is full" in complaint or b"No space" in complaint):
            break
        counts["refused for lack of room"] += 1
        time.sleep(0.5)
    allowed = {"exit": [0], "stop": [3, 137], "restart -t0": [3, 137], "stop -t0": [3, 137]}
    assert client.returncode in allowed.get(ending, [137]), (client.returncode, complaint)
    assert not complaint or complaint.endswith(b"--timeout allows\n"), complaint
    return (said + rest).decode()


def live(number):
    chance = random.Random(f"{sys.argv[2]} {number}")
    name, seed = f"soak-{number}", (number + 1) * 1_000_000
    ending = chance.choice(["exit", "stop", "stop -t0", "kill", "restart -t0", "timeout", "rm -f"])
    has_volume = ending == "rm -f" or chance.random() < 0.1
    stream = chance.choice([0, 0, 100_000])
    script = WORKLOAD.format(stream=stream, host=SINK[0], port=SINK[1], seed=seed,
                             files=chance.randrange(1, 20), lines=LINES_PER_FILE,
                             last="" if ending == "exit" else "sleep 100000 & wait")
    alcove("create", "--name", name, "-m128m", "--disk=64m", f"--allow={SINK[0]}:{SINK[1]}",
           *[f"-v{name}:/data"] * has_volume,
           *[f"--timeout={chance.randrange(1000, 6000)}ms"] * (ending == "timeout"),
           "busybox", "sh", "-c", script)
    said = start_and_end(name, ending, chance)
    closed = [int(word) for word in said.split() if word != "sent"]
    assert closed == list(range(1, len(closed) + 1)), said
    copy = Path("/dev/shm") / name
    if ending == "rm -f":
        copy.mkdir()
        subprocess.run(["debugfs", "-R", f"rdump data-1 {copy}",
                        f"/var/lib/alcove/volumes-v1/{name}"], check=True, capture_output=True)
        check_files(copy / "data-1", seed, closed)
    else:
        assert alcove("logs", name).stdout == said
        if closed:
            alcove("cp", f"{name}:/data", str(copy))
            check_files(copy, seed, closed)
        alcove("rm", "-f", name)
    shutil.rmtree(copy, ignore_errors=True)
    if has_volume:
        alcove("volume", "rm", name)
    if "sent" in said:
        check_stream(seed, stream)
    counts[ending] += 1


def live_and_tell(number):
    try:
        return live(number)
    except (AssertionError, OSError, subprocess.SubprocessError) as error:
        complaint = f"soak-{number}: {error!r}"
        # The serial log shows it at once, where the report is far away.
        with open("/dev/console", "w") as console:
            print(complaint, file=console)
        return complaint


def await_hog(what):
    """Until it waits, or has been ended for it."""
    while not is_over.wait(0.5):
        figures = json.loads(alcove("stats", "--json", "hog").stdout)[0]
        if figures.get("waiting_for") == what or figures["state"] != "running":
            counts[f"ran out of {what}"] += 1
            return


def hog(*arguments):
    alcove("run", "-d", "--name", "hog", "--cold", *arguments)


def fill_pool(chance, size):
    hog(size, "busybox", "tail", "/dev/zero")
    await_hog("memory")
    if chance.random() < 0.5 and not is_over.is_set():
        alcove("wait", "hog")
        assert inspect("hog")["reason"] in ("host-memory", "oom")
        counts["ended the cause"] += inspect("hog")["reason"] == "host-memory"


def fill_pool_with_cache(chance, size):
    hog(size, "busybox", "sh", "-c", "truncate -s 1G /file; cat /file >/dev/null")
    alcove("wait", "hog")
    assert inspect("hog")["exit_code"] == 0, inspect("hog")
    counts["filled the pool with cache"] += 1


def leave_free(size):
    disk = os.statvfs(FILLER.parent)
    with open(FILLER, "w") as filler, contextlib.suppress(OSError):
        os.posix_fallocate(filler.fileno(), 0, disk.f_bavail * disk.f_frsize - size)


def fill_disk(chance, size):
    hog("-m128m", "busybox", "sh", "-c", "until [ -e /go ]; do sleep 1; done; cat /dev/zero >/big")
    leave_free(DISK_RESERVE + 8 * MIB)
    alcove("exec", "hog", "touch", "/go")
    await_hog("disk")
    time.sleep(chance.uniform(0, 2))


def fill_disk_as_root(chance, size):
    leave_free(-1 << 30)
    counts["filled the disk to the last block"] += 1
    time.sleep(chance.uniform(1, 4))


def cause_shortages():
    chance = random.Random(sys.argv[2])
    size = f"-m{json.loads(alcove('host', 'info', '--json').stdout)['pool_bytes'] >> 20}m"
    fills = [fill_pool, fill_pool_with_cache, fill_disk, fill_disk_as_root]
    while not is_over.is_set():
        for fill in chance.sample(fills, len(fills)):
            if is_over.wait(chance.uniform(5, 25)):
                break
            try:
                fill(chance, size)
                alcove("rm", "-f", "hog")
            finally:
                FILLER.unlink(missing_ok=True)


def check_bystander(name):
    alcove("exec", name, "touch", "/dev/shm/enough", check=False)
    code = alcove("wait", name).stdout.strip()
    said = alcove("logs", name).stdout.encode()
    alcove("rm", name)
    is_whole = code == "0" and said == numbers(1, said.count(b"\n"))
    return None if is_whole else f"{name} ended with {code}: {said[-200:]}"


def main():
    subprocess.run(["ip", "address", "replace", SINK[0], "dev", "lo"], check=True)
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(SINK)
    listener.listen()
    threading.Thread(target=serve, args=[listener], daemon=True).start()
    bystanders = ["bystander-1", "bystander-2"]
    for name in bystanders:
        alcove("run", "-d", "--name", name, "-m128m", "busybox", "sh", "-c", BYSTANDER)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        shortages = pool.submit(cause_shortages)
        try:
            wrong = list(pool.map(live_and_tell, range(int(sys.argv[1]))))
        finally:
            is_over.set()
        shortages.result()
    wrong += map(check_bystander, bystanders)
    print(json.dumps({"wrong": list(filter(None, wrong)), "counts": counts}))


if __name__ == "__main__":
    main()
