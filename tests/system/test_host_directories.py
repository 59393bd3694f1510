"""A host directory behaves like the host's own folder, from both sides at once.

Most tests run twice: in zones, and far faster on this machine's kernel, which needs root and
/dev/fuse (tests/unit/share/mount.c).
"""
import contextlib
import os
import struct

import pytest

import zones
from alcove_lab import file_server
from files import differential
from files.peers import PYTHON, Sides, local_peer, peer_of

HOST = "/var/tmp/both"


@contextlib.contextmanager
def mounted(build, folder, *options, count=1):
    if os.geteuid() or not os.path.exists("/dev/fuse"):
        pytest.skip("mounting the server needs root and /dev/fuse")
    for name in "tree/0", "place":
        (folder / name).mkdir(parents=True)
    wrapper = [build / "share-mount", *options, folder / "tree", folder / "place"]
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(local_peer(*wrapper)) for _ in range(count)]
        yield Sides(stack.enter_context(local_peer()), f"{folder}/tree/0", peers,
                    f"{folder}/place/0", is_emulated=False)


@pytest.fixture(scope="module")
def natively(build, tmp_path_factory):
    with mounted(build, tmp_path_factory.mktemp("served"), count=2) as sides:
        yield sides


@pytest.fixture(scope="module")
def in_zones(lab, debian_image):
    lab.sh(f"rm -rf {HOST}; mkdir -p {HOST}/twice; echo old >{HOST}/single")
    mounts = ["-v", f"{HOST}:/both", "-v", f"{HOST}/twice:/again", "-v", f"{HOST}/single:/single"]
    with contextlib.ExitStack() as stack:
        peers = []
        for name, cpus in ("near", "2"), ("far", "1"):
            stack.enter_context(zones.named(lab, name))
            peers.append(stack.enter_context(peer_of(lab.popen(
                "alcove", "run", "-i", "--name", name, "--cpus", cpus, "-p", f"1900{cpus}:80",
                *mounts, debian_image, *PYTHON))))
        yield Sides(stack.enter_context(peer_of(lab.popen(*PYTHON))), HOST, peers, "/both",
                    is_emulated=True)
    lab.check("rm", "-r", HOST)


@pytest.fixture(params=["natively", "in_zones"])
def sides(request):
    sides = request.getfixturevalue(request.param)
    sides.enter(request.node.name)
    return sides


@pytest.fixture
def host(sides):
    return sides.host


@pytest.fixture
def zone(sides):
    return sides.zones[0]


@pytest.mark.parametrize("seed, options", [
    (1, []), (2, []), (3, ["-m", "0"]), (4, ["-m", "4"]), (5, ["-n", "3"]), (6, ["-c", "2500"])],
    ids=["plain", "again", "no-marks", "few-marks", "overflowing", "small-cache"])
def test_random_operations_match_a_plain_folder_under_any_limit(build, tmp_path, seed, options):
    seed += int(os.environ.get("ALCOVE_SEED", "0"))
    with mounted(build, tmp_path, *options) as sides, local_peer() as plain:
        sides.enter("random")
        plain.do(f"os.mkdir('{tmp_path}/plain'); os.chdir('{tmp_path}/plain')")
        differential.compare(sides.host, sides.zones[0], plain, seed, 3000)


def test_a_busy_folder_is_found_at_its_new_place_while_old_events_are_replayed(natively):
    natively.enter("arrival")
    host, zone = natively.host, natively.zones[0]
    host.do("os.makedirs('old/busy'), write('old/busy/file', 'kept')")
    for number in range(40):
        zone.do("hold('file', 'old/busy/file', os.O_RDONLY)")
        host.do(f"""
            for name in range(300): write(f'old/{{name}}', ''), os.unlink(f'old/{{name}}')
            os.makedirs('{number}/unseen'), os.rename('old/busy', '{number}/unseen/busy')""")
        pause = f"__import__('time').sleep({number / 1000})"
        assert zone(f"{pause}; read('{number}/unseen/busy/file')") == "kept"
        host.do(f"os.rename('{number}/unseen/busy', 'old/busy')")


@pytest.mark.parametrize("count", [400, pytest.param(10000, marks=pytest.mark.slow)])
def test_random_operations_in_a_zone_match_a_plain_folder(lab, in_zones, count):
    in_zones.enter(f"random-{count}")
    with peer_of(lab.popen(*PYTHON)) as plain:
        plain.do(f"os.mkdir('{HOST}/plain-{count}'); os.chdir('{HOST}/plain-{count}')")
        differential.compare(in_zones.host, in_zones.zones[0], plain, count, count)


def test_two_zones_and_the_host_write_one_sqlite_database(sides):
    peers, rounds = [sides.host, *sides.zones], 6 if sides.is_emulated else 200
    for peer in peers:
        peer.do("""
            import sqlite3
            db = sqlite3.connect("db", timeout=600, isolation_level=None)
            db.execute("create table if not exists counts(count integer primary key, filler)")""")
    for peer in peers:
        peer.begin(f"""
            for _ in range({rounds}):
                db.executescript('''begin immediate;
                    insert into counts select count(*), randomblob(900) from counts; commit''')
                os.sched_yield()""")
    assert [peer.finish() for peer in peers] == [None] * 3
    for peer in peers:
        assert peer("db.execute('pragma integrity_check').fetchall()") == [["ok"]]
        assert peer("db.execute('select count(*), max(count) from counts').fetchone()") == [
            3 * rounds, 3 * rounds - 1]
        peer.do("db.close()")


def test_each_append_succeeds_while_the_host_makes_and_deletes_the_name(sides, host, zone):
    host.begin("""
        while not os.path.exists("enough"):
            attempt("write('log', '')"), attempt("os.unlink('log')")""")
    rounds = 25 if sides.is_emulated else 5000
    answers = zone(f"list({{attempt('write(\"log\", \"line\", \"a\")') for _ in range({rounds})}})")
    zone.do("write('enough', '')")
    assert (answers, host.finish()) == ([None], None)


def test_appends_from_both_sides_stay_whole(sides, host, zone):
    rounds = 100 if sides.is_emulated else 2000
    for peer, letter in (zone, "z"), (host, "h"):
        peer.do("hold('log', 'log', os.O_WRONLY | os.O_APPEND | os.O_CREAT)")
        peer.begin(f"for _ in range({rounds}): os.write(held['log'], b'{letter}' * 999 + b'\\n')")
    assert (zone.finish(), host.finish()) == (None, None)
    assert zone(f"sorted(read('log').split()) == sorted(['h' * 999, 'z' * 999] * {rounds})")


def test_a_mapping_of_a_file_opened_for_appending_stores_in_place(host, zone):
    host.do("write('file', '0123456789')")
    zone.do("""
        with open("file", "a+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[:2] = b"AB"
        """)
    assert host("read('file')") == "AB23456789"


def test_a_mapping_in_the_zone_follows_the_hosts_writes(host, zone):
    host.do("write('file', 'before')")
    zone.do("hold('file', 'file', os.O_RDWR); memory = mmap.mmap(held['file'], 0); memory[0]")
    host.do("write('file', 'after!', 'r+')")
    assert zone("memory[:]") == "after!"


def test_changes_that_raise_no_event_are_seen_at_the_next_open(host, zone):
    host.do("""
        write("mapped", "0"), write("linked", "0"), os.mkdir("unknown")
        hold("file", "mapped", os.O_RDWR)
        memory = mmap.mmap(held["file"], 0)""")
    assert zone("read('linked')") == "0"
    host.do("os.link('linked', 'unknown/link'); write('unknown/link', 'longer')")
    assert zone("read('linked')") == "longer"
    for digit in "123":
        host.do(f"memory[:] = b'{digit}'")
        assert zone("read('mapped')") == digit


def test_a_poller_sees_a_change_with_nothing_sent_to_it(host, zone):
    zone.do("os.path.exists('marker'); os.listdir()")
    zone.begin("""
        write("polling", "")
        while not os.path.exists("marker") or "marker" not in os.listdir(): os.sched_yield()""")
    host.do("while not os.path.exists('polling'): os.sched_yield()\nwrite('marker', '')")
    assert zone.finish() is None


LOCKS = {"flock": "fcntl.flock(held['lock'], {})", "record": "fcntl.lockf(held['lock'], {})"}


@pytest.mark.parametrize("kind", LOCKS)
def test_locks_cross_between_zones_and_the_host(sides, kind):
    peers, lock = [sides.host, *sides.zones], LOCKS[kind].format
    for peer in peers:
        peer.do("hold('lock', 'lock', os.O_RDWR | os.O_CREAT)")
    peers[-1].do(lock("fcntl.LOCK_EX"))
    for turn, peer in enumerate(peers):
        assert peer(lock("fcntl.LOCK_SH | fcntl.LOCK_NB")) == "EAGAIN"
        peer.begin(f"os.path.exists('{turn}'); {lock('fcntl.LOCK_EX')}; os.path.exists('{turn}')")
        peers[turn - 1].do(f"write('{turn}', ''); hold('lock', 'lock', os.O_RDWR)")
        assert peer.finish() is True


def test_record_locks_belong_to_processes_as_on_any_file_system(zone):
    zone.do("""
        hold("reader", "lock", os.O_RDONLY | os.O_CREAT), hold("lock", "lock", os.O_RDWR)
        def try_byte(start):
            return outcome(in_child(lambda: fcntl.lockf(
                held["lock"], fcntl.LOCK_EX | fcntl.LOCK_NB, 1, start)))
        fcntl.lockf(held["reader"], fcntl.LOCK_SH, 1, 0)
        fcntl.lockf(held["lock"], fcntl.LOCK_EX, 1, 2)
        """)
    assert zone("[try_byte(start) for start in range(3)]") == ["EAGAIN", 0, "EAGAIN"]
    assert zone("""
        def find_holder():
            found = fcntl.fcntl(held["lock"], fcntl.F_GETLK, struct.pack("hhqqi", 0, 0, 0, 0, 0))
            assert struct.unpack("hhqqi", found) == (fcntl.F_WRLCK, 0, 2, 1, os.getppid())
        outcome(in_child(find_holder))""") == 0
    zone.do("os.close(os.open('lock', os.O_RDONLY))")
    assert zone("[try_byte(start) for start in range(3)]") == [0, 0, 0]


def test_a_deadlock_within_a_zone_is_refused(zone):
    assert "EDEADLOCK" in zone("""
        hold("lock", "lock", os.O_RDWR | os.O_CREAT)
        def cross(own, other):
            fcntl.lockf(held["lock"], fcntl.LOCK_EX, 1, own), write(str(own), "")
            while not os.path.exists(str(other)): os.sched_yield()
            fcntl.lockf(held["lock"], fcntl.LOCK_EX, 1, other)
        [outcome(pid) for pid in [in_child(lambda: cross(0, 1)), in_child(lambda: cross(1, 0))]]""")


def test_a_signal_ends_a_wait_for_a_lock(host, zone):
    host.do("hold('lock', 'lock', os.O_RDWR | os.O_CREAT)")
    host.do("fcntl.flock(held['lock'], fcntl.LOCK_EX)")
    assert zone("""
        def wait():
            fd = os.open("lock", os.O_RDWR)
            libc.ualarm(200000, 0), fcntl.flock(fd, fcntl.LOCK_EX)
        outcome(in_child(wait))""") == -14


def test_a_second_group_gives_the_right_to_make_a_file(host, zone):
    host.do("os.mkdir('team'); os.chown('team', 1, 50); os.chmod('team', 0o775)")
    make = "outcome(in_child(lambda: write('team/file', ''), 1000, {}))".format
    assert (zone(make([])), zone(make([50]))) == ("EACCES", 0)
    assert host("describe(os.stat('team/file'))")[:4] == ["0o100644", 1, 1000, 1000]


def access_list(rights_of_1000):
    entries = [(0x01, 6, -1), (0x02, rights_of_1000, 1000), (0x04, 4, -1), (0x10, 6, -1),
               (0x20, 4, -1)]
    return struct.pack("<I" + "HHi" * 5, 2, *(field for entry in entries for field in entry))


def test_access_lists_are_obeyed_set_and_inherited(host, zone):
    attempt = "outcome(in_child(lambda: {}, 1000))".format
    host.do("write('file', '')")
    assert zone(attempt("read('file')")) == 0
    host.do(f"os.setxattr('file', 'system.posix_acl_access', {access_list(0)})")
    assert zone(attempt("read('file')")) == "EACCES"
    zone.do(f"os.setxattr('.', 'system.posix_acl_default', {access_list(6)}); write('heir', '')")
    assert zone(attempt("write('heir', 'allowed')")) == 0
    assert host("oct(os.stat('heir').st_mode)") == "0o100664"


def test_extended_attributes_pass_but_give_no_rights(host, zone):
    zone.do("write('file', ''); os.setxattr('file', 'user.a', b'one')")
    assert host("os.getxattr('file', 'user.a')") == "one"
    assert zone("os.setxattr('file', 'user.a', b'', os.XATTR_CREATE)") == "EEXIST"
    assert zone("os.removexattr('file', 'user.a'); os.listxattr('file')") == []
    capability = struct.pack("<5I", 0x02000001, 1 << 7, 0, 0, 0)
    assert zone(f"os.setxattr('file', 'security.capability', {capability})") == "EPERM"


def test_an_unnamed_file_can_be_given_a_name(host, zone):
    zone.do("""
        hold("file", ".", os.O_TMPFILE | os.O_WRONLY), os.write(held["file"], b"whole")
        checked(libc.linkat(-100, b"/proc/self/fd/%d" % held["file"], -100, b"named", 0x400))""")
    assert host("os.listdir(), read('named')") == [["named"], "whole"]


def test_only_a_folder_may_be_set_gid(host, zone):
    zone.do("os.mkdir('team'); os.chown('team', 0, 50); os.chmod('team', 0o2775)")
    zone.do("os.mkdir('team/inner'); write('team/file', '')")
    assert host("describe(os.stat('team/inner'))")[:4] == ["0o42755", 2, 0, 50]
    assert [zone(f"os.chmod('team/file', {mode})") for mode in (0o2755, 0o4755)] == ["EPERM"] * 2


@pytest.mark.parametrize("change", [
    "write('new', 'text')", "write('file', 'more', 'a')", "os.chmod('file', 0o600)",
    "write('draft', 'text'); os.rename('draft', 'file')", "os.unlink('file')", "os.mkdir('new')",
    "os.rename('file', 'known/moved')", "os.rename('known', 'renamed')",
    "os.rename('file', 'unknown/moved')", "os.rename('unknown/stranger', 'arrived')",
    "os.unlink('known/inner'); os.rmdir('known')", "os.symlink('file', 'new')"],
    ids=lambda change: change.replace("/", "-"))
def test_a_watcher_gets_the_events_that_one_on_the_host_gets(host, zone, change):
    def hear(watcher):
        host.do("os.mkdir('known'); os.mkdir('unknown')\n"
                "for name in 'file', 'known/inner', 'unknown/stranger': write(name, 'old')")
        watcher.do("watch('.', 'known', 'file')")
        host.do("os.mkfifo('ready')")
        watcher.do("events('1 CREATE ready')")
        host.do(f"{change}; os.mkfifo('done')")
        return set(watcher("events('1 CREATE done')"))

    heard = hear(zone)
    host.do("os.mkdir('plain'); os.chdir('plain')")
    assert heard == hear(host)


def test_a_watcher_hears_what_left_a_folder_however_soon_the_folder_follows(host, zone):
    pauses_ms = [0, 1, 2, 3, 5, 8, 12, 17, 25, 40]
    host.do(f"for ms in {pauses_ms}: os.mkdir(f'{{ms}}'), write(f'{{ms}}/inner', '')")
    zone.do(f"watch('.', *map(str, {pauses_ms}))")
    host.do(f"""
        import time
        for ms in {pauses_ms}:
            os.unlink(f"{{ms}}/inner"), time.sleep(ms / 1000), os.rmdir(f"{{ms}}")
            time.sleep(0.15)
        os.mkfifo("done")""")
    assert {f"{watch + 2} DELETE inner" for watch in range(len(pauses_ms))
            } <= set(zone("events('1 CREATE done')"))


def test_the_zones_own_changes_raise_each_event_once(host, zone):
    zone.do("watch('.'); write('file', 'text'); os.unlink('file')")
    host.do("os.mkfifo('done')")
    assert zone("events('1 CREATE done')") == [
        "1 CREATE file", "1 MODIFY file", "1 CLOSE_WRITE file", "1 DELETE file", "1 CREATE done"]


def test_after_a_flood_the_zone_is_right_and_a_watcher_has_heard_of_each_file(sides, host, zone):
    count = 100 if sides.is_emulated else 1000
    host.do(f"for number in range({count}): write(f'old-{{number}}', '')")
    zone.do("before = snapshot('.'); watch('.')")
    host.do(f"""
        for number in range({count}):
            write(f"old-{{number}}", "new"), os.rename(f"old-{{number}}", f"new-{{number}}")
        os.mkfifo("done"), os.unlink("done")""")
    assert zone("os.path.exists('old-0'), snapshot('.')") == [False, host("snapshot('.')")]
    assert {f"1 MOVED_FROM old-{number} > 1 MOVED_TO new-{number}" for number in range(count)
            } <= set(zone("events('1 CREATE done')"))


def test_a_source_that_vanishes_gives_errors(host, zone):
    host.do("os.mkdir('gone'); write('gone/file', 'text')")
    assert zone("os.chdir('gone'); read('file')") == "text"
    host.do("os.unlink('gone/file'); os.rmdir('gone')")
    assert [zone("read('file')"), zone("write('new', '')")] == ["ENOENT"] * 2


def test_no_packet_overtakes_a_change(lab, in_zones):
    in_zones.enter("packets")
    host, zone = in_zones.host, in_zones.zones[0]
    zone.do("import socket; listener = socket.create_server(('', 80)); write('size', '')")
    zone.begin("""
        with listener, listener.accept()[0] as link:
            while link.recv(1): link.send(bytes([os.stat("size").st_size]))""")
    assert host("""
        import socket
        with socket.create_connection(("127.0.0.1", 19002)) as link:
            seen = [(os.truncate("size", size), link.send(b"?"), link.recv(1)[0])[2]
                    for size in range(60)]
        seen""") == list(range(60))
    assert zone.finish() is None


def test_a_folder_that_is_mounted_twice_is_one_folder(lab, in_zones):
    assert in_zones.zones[0]("""
        def look(): return os.listdir("/both/twice"), attempt("os.stat('/both/twice/a').st_size")
        [look(), write("/again/a", "1") or look(), write("/again/a", "22", "a") or look(),
         os.rename("/again/a", "/again/b") or look()]""") == [
            [[], "ENOENT"], [["a"], 1], [["a"], 3], [["b"], "ENOENT"]]


def test_a_sweep_is_fetched_by_folder_and_a_second_one_asks_nothing(lab, in_zones):
    def count_requests(source):
        before = file_server.count_requests(lab, "far")
        in_zones.zones[1].do(source)
        return file_server.count_requests(lab, "far") - before

    lab.sh(f"mkdir -p {HOST}/sweep/tree; cd {HOST}/sweep/tree; mkdir $(seq 20); "
           "for folder in *; do seq -f $folder/%g 50; done | xargs touch")
    sweep = """
        for folder in range(1, 21):
            for name in range(1, 52): os.path.exists(f"/both/sweep/tree/{folder}/{name}")
            os.listdir(f"/both/sweep/tree/{folder}")"""
    counts = [count_requests(sweep) for _ in range(3)]
    # Each lister asks for work once more before it ends.
    assert counts[0] < 400 and counts[2] <= 32


def test_a_single_file_notifies(lab, in_zones):
    zone = in_zones.zones[0]
    assert zone("watch('/single'); read('/single')") == "old\n"
    lab.sh(f"echo newer >{HOST}/single")
    assert zone("os.stat('/single').st_size") == 6
    assert set(zone("events('1 CLOSE_WRITE')")) == {"1 MODIFY", "1 CLOSE_WRITE"}
