"""The formats that "load" reads, and the input that it refuses. These need no lab."""
import gzip
import os
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from imaging.making import (COMPRESSORS, DOCKER, OCI, Blobs, archive, blob_path, config_for,
                            digest_of, docker_files, file, flipped, folder, for_platform, hard_link,
                            layout, named, pack, symlink, tar, write_folder)
from imaging.store import TIMEOUT, Refused

LAYERS = [tar(file("a", b"1" * 2000), file("b", b"2")), tar(file("b", b"3"))]
CONTENTS = {"a": b"1" * 2000, "b": b"3"}


def nested(depth):
    blobs = Blobs()
    descriptor = blobs.image(LAYERS)
    for level in range(depth):
        descriptor = blobs.index(descriptor, types=(OCI, DOCKER)[level % 2])
    return pack(blobs.layout(named(descriptor, "app")))


def platforms(*architectures, has_index=True):
    """With an attestation first. Only the plain amd64 one has the right layers."""
    blobs = Blobs()
    statement = blobs.manifest({"os": "unknown", "architecture": "unknown"}, [b"{}"],
                               {**OCI, "layer": "application/vnd.in-toto+json"})
    choices = [for_platform(statement, "unknown", "unknown")]
    for name in architectures:
        architecture, _, variant = name.partition("/")
        image = blobs.image(LAYERS if name == "amd64" else [], architecture=architecture)
        choices.append(for_platform(image, architecture, variant=variant))
    tops = [blobs.index(*choices)] if has_index else choices
    return pack(blobs.layout(*(named(top, "app") for top in tops)))


def docker_with_linked_layer():
    files = docker_files([LAYERS[0], *LAYERS])
    return tar(symlink("1/layer.tar", "../0/layer.tar"),
               *(file(f"./{name}", data) for name, data in files.items() if name != "1/layer.tar"))


FORMATS = {
    "oci-archive": lambda: archive(LAYERS),
    "gzipped oci-archive": lambda: gzip.compress(archive(LAYERS, compression="zstd")),
    "docker-archive": lambda: pack(docker_files(LAYERS)),
    "docker-archive in zstd": lambda: COMPRESSORS["zstd"](pack(docker_files(LAYERS))),
    "docker-archive of gzipped layers": lambda: pack(docker_files(LAYERS, compression="gzip")),
    "docker-archive with a linked layer": docker_with_linked_layer,
    "docker-archive with an empty index": lambda: pack(
        {**docker_files(LAYERS), "index.json": b'{"manifests":null}'}),
    "an index inside an index": lambda: nested(2),
    "amd64 among others": lambda: platforms("arm64", "amd64/v3", "amd64"),
    "platforms in index.json": lambda: platforms("arm64", "amd64", has_index=False),
}


@pytest.mark.parametrize("way", ["load", "load_piped"])
@pytest.mark.parametrize("make", FORMATS.values(), ids=FORMATS)
def test_formats(store, make, way):
    assert [image["name"] for image in getattr(store, way)(make())] == ["app:latest"]
    assert store.contents() == CONTENTS


@pytest.mark.parametrize("make", [layout, docker_files])
def test_folders(store, tmp_path, make):
    store.load(write_folder(tmp_path / "folder", make(LAYERS)))
    assert store.contents() == CONTENTS


@pytest.mark.parametrize("format", ["docker-archive", "oci-archive", "oci-dir"])
def test_what_podman_saves(store, tmp_path, format):
    podman = ["podman", "--root", tmp_path / "root", "--runroot", f"/run/alcove-test-{os.getpid()}",
              "--tmpdir", tmp_path / "tmp", "--storage-driver=vfs", "--events-backend=none"]
    try:
        subprocess.run([*podman, "import", "-q", "-", "app"], input=LAYERS[0], check=True)
        subprocess.run([*podman, "save", "-q", "--format", format, "-o", tmp_path / "saved", "app"],
                       check=True)
    finally:
        subprocess.run(["rm", "-rf", podman[4]], check=True)
    store.load(tmp_path / "saved")
    assert store.contents("app") == {"a": b"1" * 2000, "b": b"2"}


def test_resolve_gives_the_manifests_digest_and_the_config(store):
    blobs = Blobs()
    image = blobs.image(LAYERS, Env=["A=1"], User="app")
    [loaded] = store.load(pack(blobs.layout(image)), "-t", "docker.io/library/app:1")
    resolved = store.run("resolve", "app:1")
    assert store.run("ls") == [loaded] == [{
        "name": "app:1", "digest": image["digest"], "created": "2020-01-02T03:04:05Z",
        "size_bytes": os.path.getsize(resolved["disk"])}]
    assert resolved["config"] == {"Env": ["A=1"], "User": "app"}


def test_an_archive_of_several_images(store):
    blobs = Blobs()
    one, two = blobs.image(LAYERS), blobs.image(LAYERS[:1])
    signature = blobs.manifest({}, [], {**OCI, "config": "application/vnd.oci.empty.v1+json"})
    two["annotations"] = {"io.containerd.image.name": "docker.io/team/two:2",
                          "org.opencontainers.image.ref.name": "2"}
    both = pack(blobs.layout(signature, named(one, "one"), two))
    with pytest.raises(Refused, match="several images"):
        store.load(both, "-t", "app")
    assert store.files() == []
    store.load(both)
    store.load(pack(docker_files(LAYERS, tags=["x:1", "y:1"])))
    store.load(pack(docker_files([], tags=None)))
    assert store.names() == ["one:latest", "team/two:2", "x:1", "y:1", None]


def with_changed_file(files, name, change):
    return pack({**files, name: change(files[name])})


def with_changed_layer(change, compression="plain"):
    name = blob_path(digest_of(COMPRESSORS[compression](LAYERS[0])))
    return with_changed_file(layout(LAYERS, compression=compression), name, change)


def with_changed_config(files):
    name = next(name for name, data in files.items() if b'"rootfs"' in data)
    return with_changed_file(files, name, lambda data: data.replace(b"2020", b"2021"))


def with_manifest(config, stored_layers, types=OCI):
    blobs = Blobs()
    return pack(blobs.layout(blobs.manifest(config, stored_layers, types)))


def with_index(*descriptors):
    return pack(Blobs().layout(*descriptors))


def with_entries(*entries):
    return archive([tar(*entries)])


def header(name, size):
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry.tobuf()


def zeros_in_zstd(prefix, count, each=b""):
    """Frames may follow each other, so 100 MiB is compressed only once."""
    compress = COMPRESSORS["zstd"]
    return compress(prefix) + compress(each + bytes(100 << 20)) * count


def with_bomb(prefix, each=b""):
    return with_manifest(config_for([b"unknown"]), [zeros_in_zstd(prefix, 100, each)])


def with_huge_hole():
    return with_entries(file("f", b"1\n0\n0\n".ljust(512, b"\0"), pax_headers={
        "GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": str(1 << 50)}))


def with_many_manifests():
    blobs = Blobs()
    foreign = blobs.image([], architecture="arm64")
    return pack(blobs.layout(blobs.index(*[blobs.index(*[foreign] * 100)] * 100)))


REFUSALS = {
    "nothing": (lambda: b"", "docker save"),
    "noise": (lambda: b"no archive" * 100, "not a tar archive"),
    "a root file system": (lambda: LAYERS[0], "docker save"),
    "cut in a member": (lambda: archive(LAYERS)[:3000], "truncated"),
    "cut between members": (lambda: pack({"blob": bytes(512)})[:1024], "the whole output"),
    "cut while compressed": (lambda: gzip.compress(archive(LAYERS))[:-200], "truncated"),
    "a flipped byte": (lambda: with_changed_layer(lambda data: flipped(data, 600)), "digest is"),
    "a flipped header": (lambda: with_changed_layer(lambda data: flipped(data, 1)), "digest is"),
    "a flipped gzip byte": (lambda: with_changed_layer(lambda data: flipped(data, 30), "gzip"),
                            "layer 1: .* its digest is"),
    "a short layer": (lambda: with_changed_layer(lambda data: data[:-1]), "10239 bytes, not 10240"),
    "a changed config": (lambda: with_changed_config(layout(LAYERS)), "config .* its digest is"),
    "a changed Docker config": (lambda: with_changed_config(docker_files(LAYERS)), "its digest is"),
    "a changed Docker layer": (lambda: with_changed_file(
        docker_files(LAYERS), "0/layer.tar", lambda data: flipped(data, 600)), "its digest is"),
    "a wrong diff ID": (lambda: with_manifest(config_for(LAYERS[:1]), LAYERS[1:]), "diff ID"),
    "a wrong diff ID in gzip": (lambda: with_manifest(config_for(LAYERS[:1]),
                                                      [gzip.compress(LAYERS[1])]), "diff ID"),
    "too few diff IDs": (lambda: with_manifest(config_for([]), LAYERS), "2 layers, but"),
    "a layer cut in a file": (lambda: archive([LAYERS[0][:1024]]), "'a': it is truncated"),
    "a layer cut in a block": (lambda: archive([LAYERS[0][:2500]]), "'a': it is truncated"),
    "a layer that is no tar file": (lambda: archive([b"x" * 2000]), "no tar file"),
    "an encrypted layer": (lambda: with_manifest(config_for(LAYERS), LAYERS, {
        **OCI, "layer": OCI["layer"] + "+encrypted"}), "not supported"),
    "a missing blob": (lambda: with_index(Blobs().image([])), "is missing"),
    "a path for a digest": (lambda: with_index({"digest": "sha256:../../x"}), "hexadecimal"),
    "bad JSON": (lambda: pack({"index.json": b"[" * 5000}), "index.json: malformed"),
    "arm64 only": (lambda: platforms("arm64", "s390x"), "only for linux/arm64, linux/s390x, and"),
    "arm64 by its config": (lambda: archive([], architecture="arm64"), "only for linux/arm64"),
    "arm64 from Docker": (lambda: pack(docker_files([], architecture="arm64")), "linux/arm64"),
    "a climbing path": (lambda: with_entries(file("a/../../evil")), "climbs out"),
    "a climbing whiteout": (lambda: with_entries(file("../.wh.evil")), "climbs out"),
    "a climbing hard link": (lambda: with_entries(hard_link("a", "../etc/passwd")), "climbs out"),
    "a climbing member": (lambda: pack({"manifest.json": b'[{"Config":"../x"}]'}), "climbs out"),
    "a dangling hard link": (lambda: with_entries(hard_link("a", "b")), "not in the image"),
    "a linked folder": (lambda: with_entries(folder("d"), hard_link("d/a", "d")), "a folder"),
    "a link loop": (lambda: with_entries(symlink("a", "b"), symlink("b", "a"), file("a/f")),
                    "loop"),
    "costly links": (lambda: with_entries(
        symlink("a", "/" * 4000), *[file("a/" * 40 + "f")] * 1000), "too many symbolic links"),
    "a member's link loop": (lambda: tar(symlink("index.json", "index.json")), "loop"),
    "a file as a parent": (lambda: with_entries(file("a"), file("a/b")), "not a folder"),
    "a file as the root": (lambda: with_entries(file(".")), "root must be"),
    "a long name": (lambda: with_entries(file("n" * 256)), "longer than 255"),
    "a long path": (lambda: with_entries(file("n/" * 2048 + "n")), "longer than 4095"),
    "deep folders": (lambda: with_entries(symlink("a", "n/" * 2000), file("a/" + "n/" * 99 + "f")),
                     "limit of 2048"),
    "escapes in a name": (lambda: with_entries(file("../\x1b[2J\n")), r"\\u001b\[2J\\u000a"),
    "a huge owner": (lambda: with_entries(file("a", uid=1 << 32)), "owner"),
    "a bomb in one file": (lambda: with_bomb(header("f", 100 * 100 << 20)), "bomb"),
    "a bomb in many files": (lambda: with_bomb(b"", header("f", 100 << 20)), "bomb"),
    "a bomb after the end": (lambda: with_bomb(LAYERS[0]), "bomb"),
    "a bomb for an archive": (lambda: zeros_in_zstd(header("f", 100 * 100 << 20), 100), "bomb"),
    "a huge hole": (with_huge_hole, "limit of 256 GiB"),
    "many layers": (lambda: archive([b""] * 257), "257 layers; the limit is 256"),
    "many Docker layers": (lambda: pack(docker_files([b""] * 257)), "the limit is 256"),
    "a wide index": (lambda: with_index(*[{}] * 257), "257 manifests; the limit is 256"),
    "a deep index": (lambda: nested(8), "limit of 8"),
    "many manifests": (with_many_manifests, "more manifests than the limit of 256"),
    "a large config": (lambda: archive([], Cmd=["x" * (4 << 20)]), "limit of 4 MiB"),
    "many members": (lambda: header("f", 0) * 16385, "over 16384 files"),
}


@pytest.mark.parametrize("make, cause", REFUSALS.values(), ids=REFUSALS)
def test_bad_input_is_refused_and_leaves_the_store_as_it_was(store, make, cause):
    store.load(archive([tar(file("good", b"yes"))]))
    before = store.run("ls"), store.files()
    with pytest.raises(Refused, match=cause) as refusal:
        store.load(make())
    assert refusal.value.code == 1
    assert (store.run("ls"), store.files()) == before
    assert store.contents() == {"good": b"yes"}


@pytest.mark.slow
def test_too_many_files_are_refused(store):
    layer = tar(*(file(f"{number}/" + "n/" * 2000 + "f") for number in range(1000)))
    with pytest.raises(Refused, match="more files than the limit of 2000000"):
        store.load(archive([layer]))


@pytest.mark.slow
def test_too_many_owners_are_refused(store):
    layer = tar(*(file(str(uid), uid=uid, gid=uid + 1) for uid in range(0, 65536, 2)))
    with pytest.raises(Refused, match="over 65535 user and group ids"):
        store.load(archive([layer]))


def test_damage_is_noticed_even_if_the_image_is_already_there(store):
    store.load(archive(LAYERS))
    with pytest.raises(Refused, match="its digest is"):
        store.load(with_changed_layer(lambda data: flipped(data, 600)))


def test_a_folder_leads_to_nothing_but_its_own_regular_files(store, tmp_path):
    source = write_folder(tmp_path / "folder", layout(LAYERS))
    (source / "index.json").rename(tmp_path / "outside")
    (source / "index.json").symlink_to(tmp_path / "outside")
    with pytest.raises(Refused, match="leads out of the folder"):
        store.load(source)
    (source / "index.json").unlink()
    os.mkfifo(source / "index.json")
    with pytest.raises(Refused, match="not a regular file"):
        store.load(source)


def await_jailed_child(process):
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            status = Path(f"/proc/{pid}/status").read_text()
            if "Seccomp:\t2" in status and "Uid:\t0" not in status and "State:\tS" in status:
                return Path(f"/proc/{pid}"), status
        time.sleep(0.01)
    pytest.fail("no child of alcove-image entered a jail")


def test_the_archive_is_read_in_a_jail(store):
    store.environment = {"https_proxy": "a secret"}
    process = store.start("load", "--fd", "0", stdin=subprocess.PIPE)
    child, status = await_jailed_child(process)
    assert "CapEff:\t0000000000000000" in status
    assert (os.listdir(child / "root"), (child / "environ").read_bytes()) == ([], b"")
    assert sorted(os.listdir(child / "fd")) == ["0", "1", "2", "3"]
    assert store.finish(process, archive(LAYERS))[0]["name"] == "app:latest"
