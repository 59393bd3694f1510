"""commit, tag and save in alcove-image, with a test in the zone's place. These need no lab."""
import contextlib
import io
import json
import os
import pty
import random
import signal
import socket
import struct
import subprocess
import tarfile

import pytest

import packages
import releases
from imaging.making import (CAP_NET_RAW, Blobs, archive, blob_path, config_for, digest_of, file,
                            folder, hard_link, named, pack, symlink, tar, xattrs)
from imaging.registry import Registry
from imaging.store import TIMEOUT, Refused, Store, describe_tree

STDOUT, STDERR, EXIT = 1, 2, 3
LONG = "/".join(["d" * 90] * 4)
NOISE = random.Random(1).randbytes(200_000)
RICH = [
    tar(file("gone", b"removed"), file("old/inner", b"1"), folder("sticky", 0o1777, mtime=5)),
    tar(file(".wh.gone"), file("empty"), file("small", b"text", mode=0o4711, uid=7, gid=3_000_000),
        file("blocks", NOISE + bytes(200_000) + b"a" * 70_000, mtime=4_000_000_000),
        file("one block", b"b" * 65536), file("zeros at the end", bytes(1 << 20)),
        file(f"{LONG}/n\u00e4me", b"deep"), hard_link("second", f"{LONG}/n\u00e4me"),
        file("latin-\udce4" + "x" * 100, b"bytes"), symlink("link", LONG, uid=9),
        file("ping", b"p", pax_headers=xattrs({"security.capability": CAP_NET_RAW,
                                               "user.note": b"a\n=\0b"})),
        folder("marked", 0o700, pax_headers=xattrs({"user.note": b"a\n=\0b"})),
        file("pipe", type=tarfile.FIFOTYPE), hard_link("same pipe", "pipe"),
        file("char", type=tarfile.CHRTYPE, devmajor=300, devminor=70_000),
        file("block", type=tarfile.BLKTYPE, devmajor=8, devminor=1),
        *(file(f"many/{number}", b"%d" % number * 40) for number in range(700))),
]
DETAILS = {"config": {"Cmd": ["new"]}, "created": "2030-01-02T03:04:05Z", "author": "Ada",
           "comment": "why"}


def frame(kind, payload):
    return struct.pack("<II", kind, len(payload)) + payload


def stream_of(layer, code=0):
    pieces = (frame(STDOUT, layer[at:at + 65536]) for at in range(0, len(layer), 65536))
    return b"".join(pieces) + frame(EXIT, struct.pack("<IIIIQ256s", 1, 1, code, 0, 0, b""))


@contextlib.contextmanager
def committing(store, *words):
    ours, theirs = socket.socketpair()
    (store.scratch / "details").write_text(json.dumps(DETAILS))
    with theirs, open(store.scratch / "details") as details:
        process = store.start("commit", *words, "--fd", "0", "--details", str(details.fileno()),
                              stdin=theirs, pass_fds=[details.fileno()])
    with ours:
        ours.settimeout(TIMEOUT)
        yield process, ours


def commit(store, stream, words=("app", "-t", "new")):
    with committing(store, *words) as (process, zone), contextlib.suppress(ConnectionError):
        zone.sendall(stream)
    return store.finish(process)


def save(store, *names):
    with open(store.scratch / "saved.tar", "wb") as output:
        store.finish(store.start("save", "--fd", "0", *names, stdin=output))
    return (store.scratch / "saved.tar").read_bytes()


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as opened:
        return {each.name: opened.extractfile(each).read() for each in opened if each.isfile()}


def saved_config(data):
    files = members(data)
    return json.loads(files[json.loads(files["manifest.json"])[0]["Config"]])


@pytest.fixture
def other(store, build, tmp_path):
    return Store(build, tmp_path, tmp_path / "other")


@pytest.fixture
def podman(tmp_path):
    run_root = f"/run/alcove-test-{os.getpid()}"
    yield lambda *words, **options: subprocess.check_output(
        ["podman", "--root", tmp_path / "root", "--runroot", run_root, "--tmpdir", tmp_path / "tmp",
         "--storage-driver=vfs", "--events-backend=none", *words], timeout=TIMEOUT, **options)
    subprocess.run(["rm", "-rf", run_root], check=True)


def test_a_saved_image_loads_as_it_was(store, other):
    store.load(archive(RICH, Cmd=["run"]))
    files, saved = store.files(), save(store, "app")
    assert (store.files(), save(store, "app")) == (files, saved)
    other.load(saved)
    assert other.tree() == store.tree()
    assert other.run("resolve", "app")["config"] == {"Cmd": ["run"]}
    assert b"removed" not in saved
    assert save(other, "app") == saved


@pytest.mark.parametrize("layers", [[], [tar(file(".wh.odd/inner", b"1"))]])
def test_odd_images_are_saved_too(store, other, layers):
    store.load(archive(layers))
    other.load(save(store, "app"))
    assert other.tree() == store.tree()


@pytest.mark.parametrize("release", releases.COMMITS)
def test_what_an_earlier_release_stored_is_saved(store, other, build, tmp_path, release):
    packages.make(build, "releases")
    Store(build / "releases" / release / "build", tmp_path).load(archive(RICH))
    other.load(save(store, "app"))
    assert other.tree() == store.tree()


@pytest.mark.parametrize("compression, keeps_id", [
    ("plain", True), ("gzip", True), ("zstd", True), ("xz", False)])
def test_a_pulled_image_keeps_its_layers_and_its_id(store, other, podman, compression, keeps_id):
    layers = [tar(file("a", b"1")), tar(file("b", b"2"))]
    with Registry(Blobs()) as registry:
        registry.tags["latest"] = registry.blobs.image(layers, compression)["digest"]
        store.pull(name := f"{registry.host}/team/app")
    saved = save(store, name)
    other.load(saved)
    podman("load", "-q", input=saved)
    assert other.contents(name) == {"a": b"1", "b": b"2"}
    config_id = digest_of(json.dumps(config_for(layers)).encode())
    assert (podman("images", "-q", "--no-trunc", name, text=True).strip() == config_id) == keeps_id


def test_names_in_an_archive(store, other, podman):
    store.load(archive([tar(file("f", b"1"))], "app:1"))
    store.load(archive([tar(file("f", b"2"))], "app:2"))
    [third] = store.load(archive([tar(file("f", b"3"))], "apple"))
    store.run("tag", "app:1", "example.test:5000/app")
    saved = save(store, "app", "example.test:5000/app:latest", "app:1", third["digest"])
    other.load(saved)
    assert set(other.names()) == {"app:1", "app:2", "example.test:5000/app:latest", None}
    assert other.contents("app:2") == {"f": b"2"}
    podman("load", "-q", input=saved)
    assert set(podman("images", "--format={{.Repository}}:{{.Tag}}", text=True).split()) == {
        "docker.io/library/app:1", "docker.io/library/app:2", "example.test:5000/app:latest",
        "<none>:<none>"}


def test_podman_unpacks_the_same_files(store, podman):
    store.load(archive(RICH[:1]))
    commit(store, stream_of(RICH[1]))
    podman("load", "-q", input=save(store, "new"))
    root = podman("image", "mount", "docker.io/library/new", text=True).strip()
    assert describe_tree(root) == store.tree("new")
    assert podman("history", "--format={{.Comment}}", "new", text=True).count("why") == 1


def test_save_refuses(store):
    store.load(archive(RICH))
    with pytest.raises(Refused, match="no such image: 'nosuch'"):
        save(store, "app", "nosuch")
    assert (store.scratch / "saved.tar").read_bytes() == b""
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal, pytest.raises(Refused, match="not for a terminal"):
        store.finish(store.start("save", "--fd", "0", "app", stdin=terminal))
    with open("/dev/full", "w") as full, pytest.raises(Refused, match="cannot write the archive"):
        store.finish(store.start("save", "--fd", "0", "app", stdin=full))
    os.truncate(store.run("resolve", "app")["disk"], 100_000)
    with pytest.raises(Refused, match="its disk is damaged"):
        save(store, "app")


def test_tag(store):
    [old] = store.load(archive([tar(file("f", b"old"))], "target"))
    [image] = store.load(archive([tar(file("f", b"new"))]))
    assert store.run("tag", "app", "target") == [{**image, "name": "target:latest"}]
    store.run("tag", "target", "target")
    store.run("rm", "app")
    assert (store.names(), store.contents("target")) == ([None, "target:latest"], {"f": b"new"})
    store.run("tag", old["digest"], "back:1")
    assert store.names() == ["target:latest", "back:1"]
    for words, cause in ((("nosuch", "a"), "no such image"), (("target", "A"), "lower-case"),
                         (("target", f"a@{old['digest']}"), "has a digest")):
        with pytest.raises(Refused, match=cause):
            store.run("tag", *words)


def test_a_commit_is_its_base_and_the_layer(store, other):
    changes = tar(file("old/.wh..wh..opq"), file("old/new", b"2"), file(".wh.many"),
                  hard_link("third", "small"))
    store.load(archive(RICH))
    other.load(archive([*RICH, changes]))
    commit(store, stream_of(changes))
    store.run("rm", "app")
    assert store.tree("new") == other.tree()
    assert (store.run("resolve", "new")["config"], len(store.files())) == (DETAILS["config"], 2)


def test_history_has_one_step_for_each_layer(store):
    blobs, layers = Blobs(), [tar(file("a")), tar(file("b"))]
    config = {**config_for(layers), "history": [{"created_by": "one"}, {"created_by": "two"}],
              "container_config": {"Env": ["OLD=1"]}}
    store.load(pack(blobs.layout(named(blobs.manifest(config, layers), "app"))))
    [image] = commit(store, stream_of(tar()), ["app"])
    saved = save(store, image["digest"])
    config = saved_config(saved)
    assert (image["name"], config["author"], "container_config" in config) == (None, "Ada", False)
    assert [step.get("created_by") for step in config["history"][:2]] == ["one", "two"]
    assert [step.get("empty_layer") for step in config["history"]] == [True] * 4 + [None]
    assert [blob_path(each) in members(saved) for each in config["rootfs"]["diff_ids"]] == [True]


WHOLE = tar(file("f", NOISE))


@pytest.mark.parametrize("stream, cause", [
    (stream_of(WHOLE)[:-10], "the zone stopped"), (b"", "the zone stopped"),
    (struct.pack("<II", STDOUT, 1 << 30), "the zone stopped"),
    (frame(STDERR, b"no\x1b[2J") + stream_of(WHOLE, 1), "in the zone: no[^\x1b]*2J"),
    (stream_of(WHOLE[:100_000]), "truncated"), (stream_of(NOISE), "no tar file"),
    (stream_of(tar(file("../up"))), "climbs out"),
], ids=range(7))
def test_a_bad_stream_leaves_the_store_as_it_was(store, stream, cause):
    store.load(archive([tar(file("f", b"1"))]))
    files = store.files()
    with pytest.raises(Refused, match=cause):
        commit(store, stream)
    assert (store.names(), store.files()) == (["app:latest"], files)


def test_only_the_jail_reads_the_stream_and_a_kill_leaves_nothing(store):
    store.load(archive([tar(file("f", b"1"))]))
    before = sorted(store.path.rglob("*"))
    with committing(store, "app", "-t", "new") as (process, zone):
        # More than any buffer on the way holds, so the reader is at work.
        zone.sendall(frame(STDOUT, NOISE[:65536]) * 64)
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            [worker] = children.read().split()
        assert os.listdir(f"/proc/{worker}/root") == []
        process.send_signal(signal.SIGKILL)
        process.communicate()
        with contextlib.suppress(ConnectionResetError):
            assert zone.recv(1) == b""
    assert sorted(store.path.rglob("*")) == before


def test_a_zone_cannot_fill_the_disk(store, build, tmp_path):
    (disk := tmp_path / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "small", disk], check=True)
    try:
        small = Store(build, tmp_path, disk / "store")
        small.load(archive([tar(file("f", b"1"))]))
        with pytest.raises(Refused, match="disk is full"):
            commit(small, stream_of(tar(file("f", NOISE * 25))))
        commit(small, stream_of(tar(file("f", bytes(20 << 20)))))
        assert small.contents("new") == {"f": bytes(20 << 20)}
    finally:
        subprocess.run(["umount", disk], check=True)
