"""Names, removal, parallel use, kills and a full disk. These need no lab."""
import json
import os
import random
import shutil
import signal
import subprocess

import pytest

from imaging.making import archive, file, tar
from imaging.store import Refused, Store

CHANGING_CALLS = "openat,write,fsync,renameat,unlinkat,ftruncate,fallocate,flock"


def image_with(text, name="app", **options):
    return archive([tar(file("f", text.encode()))], name, **options)


def test_lookups(store):
    [image] = store.load(image_with("1"))
    digest = image["digest"]
    for name in ("app", "app:latest", "library/app", "docker.io/library/app:latest", digest,
                 digest[:19], digest[7:19], f"app@{digest}", f"app:other@{digest}"):
        assert store.run("resolve", name)["digest"] == digest
    for name in ("app:1", "other", "example.test/app", "sha256:" + "0" * 64, digest[7:9]):
        with pytest.raises(Refused, match="no such image") as refusal:
            store.run("resolve", name)
        assert refusal.value.code == 3


def test_a_name_cannot_pose_as_a_digest(store):
    [image] = store.load(image_with("real"))
    store.load(image_with("impostor", image["digest"]))
    store.load(image_with("impostor", f"app@{image['digest']}"))
    for name in (image["digest"], f"app@{image['digest']}"):
        assert store.contents(name) == {"f": b"real"}


def test_images_with_the_same_layers_share_a_disk_until_the_last_goes(store):
    store.load(image_with("1", "one", Cmd=["one"]))
    disk = os.stat(store.run("resolve", "one")["disk"])
    store.load(image_with("1", "two", Cmd=["two"]))
    store.run("rm", "one")
    shared = os.stat(store.run("resolve", "two")["disk"])
    assert (shared.st_ino, shared.st_mtime_ns) == (disk.st_ino, disk.st_mtime_ns)
    store.run("rm", "two")
    assert (store.names(), store.files()) == ([], [])


def test_a_replaced_image_loses_its_name_and_waits_for_prune(store):
    [old], [older] = store.load(image_with("1")), store.load(image_with("2"))
    store.load(image_with("3"))
    store.load(image_with("3"))
    assert store.names() == [None, None, "app:latest"]
    assert store.run("prune", "--keep", old["digest"]) == [{**older, "name": None}]
    assert store.contents(old["digest"]) == {"f": b"1"}
    assert store.run("prune") == [{**old, "name": None}]
    assert (store.contents(), len(store.files())) == ({"f": b"3"}, 2)


def test_rm_never_takes_an_image_in_use(store):
    [image] = store.load(image_with("1"))
    keep = "--keep", image["digest"]
    for name in ("second", "third"):
        store.load(image_with("1"), "-t", name)
    assert store.run("rm", "app", *keep) == [image]
    with pytest.raises(Refused, match="a zone uses"):
        store.run("rm", image["digest"], *keep)
    store.run("rm", "second", *keep)
    with pytest.raises(Refused, match="a zone uses 'third'"):
        store.run("rm", "third", *keep)
    assert store.contents("third") == {"f": b"1"}
    store.load(image_with("1"))
    assert len(store.run("rm", image["digest"])) == 2
    assert store.files() == []


@pytest.mark.parametrize("index, cause", [('{"version":2}', "not of version 1"), ("{", "damaged")])
def test_an_index_that_cannot_be_read_costs_no_file(store, index, cause):
    store.load(image_with("1"))
    files = store.files()
    (store.path / "index.json").write_text(index)
    for attempt in (lambda: store.run("prune"), lambda: store.load(image_with("1"))):
        with pytest.raises(Refused, match=cause):
            attempt()
    assert store.files() == files


@pytest.mark.parametrize("words", [
    ["load"], ["load", "--fd", "x"], ["ls", "extra"], ["ls", "--keep", "x"], ["rm"], ["nosuch"]])
def test_bad_command_lines(store, words):
    with pytest.raises(Refused, match="usage|not a descriptor"):
        store.run(*words)


def test_loads_and_prunes_at_once(store):
    processes = []
    for number in range(24):
        processes.append(store.start_load(image_with(str(number % 4)), "-t", f"app{number}"))
        processes.append(store.start("prune"))
    for process in processes:
        store.finish(process)
    for number in range(24):
        assert store.contents(f"app{number}") == {"f": str(number % 4).encode()}
    assert len(store.files()) == 8


def assert_consistent(store, expected):
    """Every listed image is whole, and prune leaves nothing but their files."""
    names = store.names()
    for name in names:
        assert store.contents(name) == expected[name]
    store.run("prune")
    assert len(store.files()) == 2 * len(names)
    return names


@pytest.mark.parametrize("verb", ["load", "rm"])
def test_a_kill_before_each_change_to_the_store(store, tmp_path, verb):
    expected = {"old:latest": {"f": b"old"}, "app:latest": {"f": b"new"}}
    store.load(image_with("old", "old"))
    if verb == "rm":
        store.load(image_with("new"))
    saved = shutil.copytree(store.path, tmp_path / "saved")
    words = {"load": ["load", "--fd", "0"], "rm": ["rm", "app"]}[verb]

    def run_traced(*flags):
        shutil.rmtree(store.path)
        shutil.copytree(saved, store.path)
        return subprocess.run(["strace", "-y", f"--trace={CHANGING_CALLS}", *flags, store.program,
                               "--store", store.path, *words], input=image_with("new"),
                              capture_output=True, env={"PATH": os.defpath})

    calls = [(line.partition("(")[0], line) for line in run_traced().stderr.decode().splitlines()]
    outcomes = set()
    for position, (call, line) in enumerate(calls):
        if str(store.path) in line:
            count = [name for name, _ in calls[:position + 1]].count(call)
            killed = run_traced(f"--inject={call}:signal=KILL:when={count}")
            assert killed.returncode == -signal.SIGKILL
            outcomes.add(tuple(assert_consistent(store, expected)))
    assert outcomes == {("old:latest",), ("old:latest", "app:latest")}


def test_kills_at_random_moments(store, tmp_path):
    data = os.urandom(20 << 20)
    (tmp_path / "big").write_bytes(archive([tar(file("f", data))]))
    moments = random.Random(1)
    for _ in range(12):
        process = store.start_load(tmp_path / "big")
        try:
            process.wait(moments.uniform(0, 0.15))
        except subprocess.TimeoutExpired:
            process.kill()
        process.communicate()
        for name in store.names():
            assert store.contents(name) == {"f": data}
        store.load(tmp_path / "big")
        assert assert_consistent(store, {"app:latest": {"f": data}}) == ["app:latest"]
        store.run("rm", "app")


@pytest.fixture
def small_store(store, build, tmp_path):
    (disk := tmp_path / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "small", disk], check=True)
    yield Store(build, tmp_path, disk / "store")
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("way", ["load", "load_piped"])
def test_a_full_disk(small_store, way):
    small_store.load(image_with("1"))
    files = small_store.files()
    with pytest.raises(Refused, match="disk is full"):
        getattr(small_store, way)(archive([tar(file("f", os.urandom(5 << 20)))]))
    assert (small_store.files(), small_store.contents()) == (files, {"f": b"1"})


def test_rm_works_on_a_disk_with_no_byte_free(small_store):
    small_store.load(image_with("1"))
    with pytest.raises(OSError, match="No space"):
        (small_store.path.parent / "filler").write_bytes(bytes(4 << 20))
    small_store.run("rm", "app")
    assert json.loads((small_store.path / "index.json").read_text())["images"] == []
