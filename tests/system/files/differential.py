"""Applies random operations to a host directory from both sides, and to a plain folder."""
import os
import random

NAMES = "abcd"
TREE = ("sorted(top for top, _, _ in os.walk('.') if top.count('/') < 3),"
        "sorted(f'{top}/{name}' for top, _, names in os.walk('.') for name in names)")
# Reads come often, so that the zone has something cached to be wrong about.
OPERATIONS = {
    "describe(os.lstat({path}))": 8, "describe(os.stat({path}))": 3, "read({path})": 8,
    "sorted(os.listdir({folder}))": 6, "os.readlink({path})": 1,
    "os.getxattr({path}, 'user.a')": 1,
    "write({path}, {text})": 6, "write({path}, {text}, 'a')": 3, "write({path}, {text}, 'r+')": 3,
    "write({path}, {text}, 'x')": 1, "os.truncate({path}, {size})": 2,
    "os.mkdir({other})": 5, "os.rmdir({inner})": 3, "os.unlink({path})": 5,
    "move(os.rename, {path}, {other})": 6, "move(os.rename, {inner}, {other})": 3,
    "move(exchange, {path}, {inner})": 2,
    "os.link({path}, {other}, follow_symlinks=False)": 3, "os.symlink({name}, {other})": 1,
    "os.chmod({path}, {mode})": 2, "os.lchown({path}, {owner}, {owner})": 1,
    "os.utime({path}, ({size}, {size}))": 2, "os.setxattr({path}, 'user.a', b{name})": 1,
    # A rewrite that keeps the size and the time.
    "was = os.stat({path}); write({path}, read({path}).swapcase(), 'r+');"
    "os.utime({path}, ns=(was.st_atime_ns, was.st_mtime_ns))": 2,
    "hold({slot}, {path}, os.O_RDWR)": 4, "os.pread(held[{slot}], 9000, 0)": 5,
    "os.pwrite(held[{slot}], b{text}, {size})": 3, "describe(os.fstat(held[{slot}]))": 3,
}


def draw(chance, side, folders, files):
    """Mostly paths on which the operation can succeed."""
    def any_name():
        return os.path.normpath(f"{chance.choice(folders)}/{chance.choice(NAMES)}")

    def path(likely):
        return repr(chance.choice(likely) if likely and chance.random() < 0.6 else any_name())

    (template,) = chance.choices(list(OPERATIONS), list(OPERATIONS.values()))
    return template.format(
        path=path(files), other=path([]), folder=path(folders), inner=path(folders[1:]),
        name=repr(chance.choice(NAMES)), size=chance.choice([0, 3, 4095, 5000]),
        text=f"{chance.choice(NAMES)!r} * {chance.choice([1, 7, 4200])}",
        mode=chance.choice([0o700, 0o755, 0o644]), owner=chance.choice([0, 1000]),
        slot=repr(f"{side}{chance.randrange(2)}"))


def compare(host, zone, plain, seed, count):
    """Each peer is in an empty folder: the first two in the same one."""
    def check(peer, source):
        peer.begin(source)
        (expected, tree), actual = plain(f"({source}), ({TREE})"), peer.finish()
        assert actual == expected, "\n".join(history[-40:])
        return tree

    chance = random.Random(seed)
    peers, history, tree = {"host": host, "zone": zone}, [], (["."], [])
    for peer in host, zone, plain:
        peer.do("for slot in 'host0', 'host1', 'zone0', 'zone1': hold(slot, os.devnull, os.O_RDWR)")
    while len(history) < count:
        side = chance.choice(list(peers))
        # Several at once reach the other side as one burst of events.
        burst = [draw(chance, side, *tree) for _ in range(chance.choice([1, 1, 2, 6]))]
        history += [f"{side}: {operation}" for operation in burst]
        tree = check(peers[side], f"[attempt(source) for source in {burst!r}]")
        if chance.random() < 0.05:
            check(zone, "snapshot('.')")
    for peer in zone, host:
        check(peer, "snapshot('.')")
