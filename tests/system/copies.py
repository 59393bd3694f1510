"""What the tests of forks, snapshots and suspension share."""
import contextlib

import zones

# A process that holds a word in its memory alone: "set WORD" changes it, and "get" writes it out.
KEEPER = ["sh", "-c", """trap 'exit 0' TERM; mkfifo /orders /answers; exec 3<>/orders 4<>/answers
    while read -r verb word <&3; do [ $verb = get ] || kept=$word; echo "$kept" >&4; done"""]
TREE = "/var/tmp/forked"


def tell(zone, order):
    return zone.sh(f"until [ -p /answers ]; do usleep 20000; done; echo {order} >/orders; "
                   "head -n 1 /answers")


def mark(zone, word):
    """Leaves the word in a process, in the page cache and on the disk."""
    zone.sh(f"echo {word} >/synced; sync; echo {word} >/cached")
    tell(zone, f"set {word}")


def marks(zone):
    files = zone.sh("cat /cached; dd if=/synced iflag=direct 2>/dev/null")
    return {tell(zone, "get"), *files.split()}


@contextlib.contextmanager
def keeper(lab, name, *options, **arguments):
    with zones.started(lab, name, *options, command=KEEPER, **arguments) as zone:
        mark(zone, "first")
        yield zone


@contextlib.contextmanager
def forked(zone, name, *options):
    with zones.named(zone.lab, name) as copy:
        zone.lab.check("alcove", "fork", "--name", name, *options, zone.name)
        yield copy


@contextlib.contextmanager
def snapshot(zone, name):
    zone.lab.check("alcove", "snapshot", "create", zone.name, name, timeout=600)
    try:
        yield f"/var/lib/alcove/snapshots/{name}"
    finally:
        zone.lab.run("alcove", "snapshot", "rm", name)


@contextlib.contextmanager
def restored(lab, source, name, *options):
    with zones.named(lab, name) as copy:
        lab.check("alcove", "snapshot", "restore", "--name", name, *options, source, timeout=600)
        yield copy


@contextlib.contextmanager
def host_tree(lab):
    lab.sh(f"mkdir -p {TREE}/shared {TREE}/reviewed; cd {TREE}; "
           "for name in shared/one shared/two shared/.env reviewed/one; do echo old >$name; done")
    try:
        yield ["-v", f"{TREE}/shared:/shared", "-v", f"{TREE}/reviewed:/src:review",
               "--hide", ".env"]
    finally:
        lab.check("rm", "-r", TREE)
