"""The rules of layers, read back from the flattened disk. These need no lab."""
import os
import random
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from alcove_lab import images
from imaging.making import (CAP_NET_RAW, COMPRESSORS, DOCKER, OCI, Blobs, archive, config_for, file,
                            folder, hard_link, named, pack, symlink, tar, write_folder, xattrs)
from imaging.store import describe_tree

BLOCK = 64 << 10
LATEST_MTIME = 1_000_000_000
REVISION_OFFSET = 8
OPAQUE = ".wh..wh..opq"

STACKS = {
    "an opaque marker spares its own layer": (
        [[file("d/old"), file("d/sub/old"), file("gone")],
         [file("d/new", b"n"), file(f"d/{OPAQUE}"), file(".wh.gone")]],
        {"d": None, "d/new": b"n"}),
    "an opaque marker reaches into folders that its layer repeats": (
        [[file("d/sub/old")], [file("d/sub/new"), file(f"d/{OPAQUE}")]],
        {"d": None, "d/sub": None, "d/sub/new": b""}),
    "an opaque root": ([[file("a/b")], [file(OPAQUE), file("c")]], {"c": b""}),
    "a whiteout spares its own layer": (
        [[file("f", b"old")], [file("f", b"new"), file(".wh.f")]], {"f": b"new"}),
    "a folder whited out and made again starts empty": (
        [[file("d/old")], [file(".wh.d")], [folder("d")]], {"d": None}),
    "whiteouts of nothing": (
        [[file("d/f"), file("d/.wh."), file("d/.wh.."), file("d/.wh..."), file("no/.wh.such")]],
        {"d": None, "d/f": b""}),
    "the bookkeeping of AUFS": ([[file(".wh..wh.plnk/1"), file(".wh..wh.aufs")]], {}),
    "types replace each other": (
        [[file("a/child"), file("b"), symlink("c", "a"), symlink("d", "b"), file("e")],
         [file("a", b"1"), folder("b"), folder("c"), file("d", b"2"), file("e/under")]],
        {"a": b"1", "b": None, "c": None, "d": b"2", "e": None, "e/under": b""}),
    "symlinked parents": (
        [[file("usr/lib/old"), symlink("lib", "usr/lib"), symlink("usr/abs", "/lib"),
          symlink("up", "../../../usr")],
         [file("lib/a"), file("usr/abs/b"), file("up/c"), file("lib/.wh.old")]],
        {"lib": "usr/lib", "up": "../../../usr", "usr": None, "usr/abs": "/lib", "usr/c": b"",
         "usr/lib": None, "usr/lib/a": b"", "usr/lib/b": b""}),
    "a hard link outlives its target's removal and replacement": (
        [[file("a", b"1"), file("b", b"2")], [hard_link("a2", "/a"), hard_link("b2", "./b")],
         [file(".wh.a"), file("b", b"3"), hard_link("b", "b")]],
        {"a2": b"1", "b": b"3", "b2": b"2"}),
    "untidy names": (
        [[folder("./"), file("/a"), file("./d//./b"), file("d/../c"), file("a", b"again")]],
        {"a": b"again", "c": b"", "d": None, "d/b": b""}),
    "a loop of links that no path runs through": (
        [[symlink("a", "b"), symlink("b", "a")]], {"a": "b", "b": "a"}),
    "no layers": ([], {}),
}


@pytest.mark.parametrize("layers, expected", STACKS.values(), ids=STACKS)
def test_stacks(store, layers, expected):
    store.load(archive([tar(*entries) for entries in layers]))
    assert store.contents() == expected


@pytest.mark.parametrize("types", [OCI, DOCKER], ids=["oci", "docker"])
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_every_compression_and_media_type_gives_the_same_tree(store, compression, types):
    sizes = [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 5 * BLOCK + 7]
    files = {f"noise{size}": random.Random(size).randbytes(size) for size in sizes}
    files |= {f"text{size}": (b"text " * size)[:size] for size in sizes}
    files |= {f"zeros{size}": bytes(size) for size in sizes}
    store.load(archive([pack(files), tar(), b""], compression=compression, types=types))
    assert store.contents() == files


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_layer_compressed_in_several_pieces(store, compression):
    layer, compress = tar(file("f", b"x" * 3000)), COMPRESSORS[compression]
    blobs = Blobs()
    image = blobs.manifest(config_for([layer]), [compress(layer[:700]) + compress(layer[700:])])
    store.load(pack(blobs.layout(named(image, "app"))))
    assert store.contents() == {"f": b"x" * 3000}


def test_a_layer_may_end_with_its_last_byte_of_data(store):
    store.load(archive([tar(file("f", b"data"))[:512 + 4]], compression="gzip"))
    assert store.contents() == {"f": b"data"}


def test_attributes_and_devices(store):
    kept = {"security.capability": CAP_NET_RAW, "user.text": b"a=b\nc", "user.empty": b"",
            "user.binary": bytes(range(256)), "trusted.mine": b"1"}
    dropped = {"trusted.overlay.opaque": b"y", "security.selinux": b"x", "com.apple.x": b"y"}
    store.load(archive([tar(
        file("f", b"x", mode=0o6750, uid=3_000_000, gid=7, mtime=1234567890,
             pax_headers=xattrs(kept | dropped)),
        hard_link("g", "f"), file("early", mtime=-5), file("late", mtime=1 << 33),
        folder("d", 0o1777, pax_headers=xattrs({"user.d": b"1"})), file("implied/f"),
        file("tty", type=tarfile.CHRTYPE, devmajor=300, devminor=70000),
        file("disk", type=tarfile.BLKTYPE, devmajor=8, devminor=1),
        file("pipe", type=tarfile.FIFOTYPE))]))
    tree = store.tree()
    assert tree[b"f"] == tree[b"g"] == {
        "mode": stat.S_IFREG | 0o6750, "owner": (3_000_000, 7), "mtime": 1234567890, "device": 0,
        "first_name": b"f", "target": None, "data": b"x", "xattrs": kept}
    assert (tree[b"early"]["mtime"], tree[b"late"]["mtime"]) == (0, (1 << 32) - 1)
    assert tree[b"d"]["xattrs"] == {"user.d": b"1"}
    assert [stat.filemode(tree[name]["mode"]) for name in (
        b"d", b"implied", b"tty", b"disk", b"pipe")] == [
        "drwxrwxrwt", "drwxr-xr-x", "crw-r--r--", "brw-r--r--", "prw-r--r--"]
    assert (tree[b"tty"]["device"], tree[b"disk"]["device"]) == (os.makedev(300, 70000),
                                                                 os.makedev(8, 1))


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_long_and_odd_names_keep_their_bytes(store, format):
    names = ["n" * 255, "/".join(["deep" * 20] * 30), "caf\u00e9", "cafe\u0301", "\u212a", "K",
             os.fsdecode(b"latin\xe9\xff"), "new\nline", "back\\slash", "._resource", "a" * 100]
    store.load(archive([tar(*(entry for number, name in enumerate(names) for entry in (
        file(name, b"x"), symlink(f"soft{number}", name), hard_link(f"hard{number}", name))),
        format=format)]))
    contents = store.contents()
    for number, name in enumerate(names):
        assert (contents[name], contents[f"hard{number}"]) == (b"x", b"x")
        assert contents[f"soft{number}"] == name


def test_a_folder_of_many_files(store):
    files = {f"d/{number:05}-{'x' * 40}": b"%d" % number for number in range(5000)}
    store.load(archive([pack(files)]))
    assert store.contents() == {"d": None, **files}


@pytest.mark.parametrize("flags", [
    "-Hgnu", *(f"-Hpax --sparse-version={version}" for version in ("0.0", "0.1", "1.0"))])
def test_sparse_files(store, tmp_path, flags):
    source = write_folder(tmp_path / "source", {"after": b"intact"})
    for name, offsets in {"mixed": range(70_000, 9_000_000, 300_001), "ends": [0, 9_999_996],
                          "empty": []}.items():
        with open(source / name, "wb") as output:
            output.truncate(10_000_000)
            for offset in offsets:
                os.pwrite(output.fileno(), b"data", offset)
    layer = subprocess.check_output(["tar", "-cS", *flags.split(), "mixed", "ends", "empty",
                                     "after"], cwd=source)
    assert len(layer) < 1_000_000
    store.load(archive([layer]))
    assert store.contents() == {path.name: path.read_bytes() for path in source.iterdir()}


def test_a_removed_file_takes_no_space(store):
    small = [file(f"d/{number}", os.urandom(30_000)) for number in range(20)]
    lower = tar(file("d/big", os.urandom(4 << 20)), *small, file("kept", b"k" * 30_000))
    [image] = store.load(archive([lower, tar(file(".wh.d"))]))
    assert image["size_bytes"] < 200_000
    assert store.contents() == {"kept": b"k" * 30_000}


def shows_in(disk, secret):
    """Random bytes do not compress, so a block that holds some shows them as they are."""
    return any(secret[start:start + 24] in disk for start in range(0, len(secret), 64))


@pytest.mark.parametrize("neighbour", [b"k" * 30_000, random.Random(1).randbytes(3_000)],
                         ids=["compressed", "plain"])
def test_nothing_of_a_removed_or_replaced_file_is_on_the_disk(store, neighbour):
    source = random.Random(2)
    secrets = {name: source.randbytes(200) for name in ("gone", "replaced", "d/hidden", "twice")}
    secrets["big"] = source.randbytes(BLOCK + 200)
    note, twin = source.randbytes(100).hex().encode(), source.randbytes(3_000)
    lower = tar(file("before", neighbour), file("twin", twin), file("kept-twin", twin),
                *(file(name, data) for name, data in secrets.items()), file("twice", b"2"),
                file("noted", pax_headers=xattrs({"user.note": note})), file("after", b"a"))
    upper = tar(*(file(f".wh.{name}") for name in ("gone", "big", "twin", "noted")),
                file("replaced", b"new"), file(f"d/{OPAQUE}"))
    store.load(archive([lower], name="lower"))
    store.load(archive([lower, upper]))
    before, after = (Path(store.run("resolve", name)["disk"]).read_bytes()
                     for name in ("lower", "app"))
    assert shows_in(before, secrets["gone"]) and shows_in(before, note)
    assert not any(shows_in(after, secret) for secret in (*secrets.values(), note))
    assert store.contents() == {"before": neighbour, "kept-twin": twin, "twice": b"2", "d": None,
                                "replaced": b"new", "after": b"a"}


def test_loading_again_remakes_only_a_disk_of_the_first_revision(store):
    image = archive([tar(file("kept", b"k"))])
    store.load(image)
    disk = Path(store.run("resolve", "app")["disk"])
    whole = disk.read_bytes()
    with disk.open("r+b") as held:
        store.load(image)
        assert os.path.samestat(disk.stat(), os.fstat(held.fileno()))
        os.pwrite(held.fileno(), bytes(4), REVISION_OFFSET)
        assert store.contents() == {"kept": b"k"}
        store.load(image)
        assert not os.path.samestat(disk.stat(), os.fstat(held.fileno()))
    assert disk.read_bytes() == whole


def unpack_with_umoci(image, target):
    subprocess.run(["umoci", "--log=warn", "raw", "unpack", "--image", image, target], check=True)


@pytest.mark.slow
def test_debian_flattens_as_umoci_unpacks_it(store, tmp_path):
    source, bundle = tmp_path / "layout", tmp_path / "bundle"
    with tarfile.open(images.debian_with("python3")) as saved:
        saved.extractall(source)
    unpack_with_umoci(f"{source}:debian", bundle)
    store.load(source)
    assert store.tree("debian") == describe_tree(bundle)


class RandomStack:
    """Entries that are valid together, though they often replace and remove each other."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kinds = {}  # of the paths that are sure to exist, with no link on their way
        self.links = {}  # symbolic links to folders

    def forget(self, path, only_beneath=False):
        for known in [known for known in self.kinds
                      if known.startswith(path + "/") or (known == path and not only_beneath)]:
            del self.kinds[known]
        self.links = {link: target for link, target in self.links.items()
                      if self.kinds.get(link) == "symlink" and self.kinds.get(target) == "folder"}

    def having(self, kind):
        return [path for path, its_kind in self.kinds.items() if its_kind == kind]

    def fields(self):
        pick = self.random
        values = {f"user.{key}": pick.randbytes(pick.randint(1, 40))
                  for key in pick.sample("xyz", pick.choice([0, 0, 2]))}
        return {"mode": pick.randrange(0o10000), "uid": pick.choice([0, 5, 100000]),
                "gid": pick.choice([0, 6]), "mtime": pick.randrange(LATEST_MTIME),
                "pax_headers": xattrs(values)}

    def entry(self):
        pick = self.random
        parent = pick.choice([".", *self.having("folder")])
        aliases = [link for link, target in self.links.items() if target == parent]
        spelled = pick.choice([parent, *aliases])
        name = pick.choice(["a", "b", "c", "d", "\u00e9", "long" * 30])
        path, spelled_path = f"{parent}/{name}", f"{spelled}/{name}"
        kind = pick.choices(["folder", "file", "symlink", "hard", "fifo", "whiteout", "opaque"],
                            [8, 6, 4, 3, 1, 2, 1])[0]
        if kind == "opaque":
            self.forget(parent, only_beneath=True)
            return file(f"{parent}/{OPAQUE}")
        if kind != "folder" or self.kinds.get(path) != "folder":
            self.forget(path)
        if kind == "whiteout":
            return file(f"{parent}/.wh.{name}")
        return self.addition(kind, path, spelled_path)

    def addition(self, kind, path, spelled):
        pick, fields = self.random, self.fields()
        files, folders = self.having("file"), self.having("folder")
        self.kinds[path] = kind
        if kind == "folder":
            return folder(spelled, **fields)
        if kind == "hard" and files:
            return hard_link(spelled, pick.choice(files))
        if kind == "symlink" and folders:
            target = self.links[path] = pick.choice(folders)
            relative = os.path.relpath(target, os.path.dirname(path))
            return symlink(spelled, pick.choice([target[1:], relative]), uid=fields["uid"])
        if kind == "fifo":
            return file(spelled, type=tarfile.FIFOTYPE, **{**fields, "pax_headers": {}})
        self.kinds[path] = "file"
        size = pick.choice([0, 100, 30_000, BLOCK, 150_000])
        return file(spelled, pick.randbytes(size), **fields)

    def layers(self):
        return [tar(*(self.entry() for _ in range(self.random.randint(5, 40))))
                for _ in range(self.random.randint(2, 6))]


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 300), marks=pytest.mark.slow)],
                         ids=["few", "many"])
def test_random_stacks_flatten_as_umoci_unpacks_them(store, tmp_path, seeds):
    for seed in seeds:
        blobs = Blobs()
        image = named(blobs.image(RandomStack(seed).layers()), "app")
        source, bundle = write_folder(tmp_path / "layout", blobs.layout(image)), tmp_path / "bundle"
        unpack_with_umoci(f"{source}:app", bundle)
        store.load(source)
        ours, theirs = store.tree(), describe_tree(bundle)
        # umoci leaves the present time on the subfolders that a marker made it clean out.
        for path, entry in theirs.items():
            if entry["mtime"] > LATEST_MTIME and stat.S_ISDIR(entry["mode"]):
                entry["mtime"] = ours[path]["mtime"]
        assert ours == theirs, f"seed {seed}"
        store.run("rm", "app")
        subprocess.run(["rm", "-rf", source, bundle], check=True)
