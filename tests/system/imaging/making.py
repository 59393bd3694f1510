"""Layers, images and archives, made by hand so that a test can also make them wrong."""
import bz2
import gzip
import hashlib
import io
import json
import lzma
import subprocess
import tarfile

from alcove_lab.images import add_entry

OCI = {"index": "application/vnd.oci.image.index.v1+json",
       "manifest": "application/vnd.oci.image.manifest.v1+json",
       "config": "application/vnd.oci.image.config.v1+json",
       "layer": "application/vnd.oci.image.layer.v1.tar"}
DOCKER = {"index": "application/vnd.docker.distribution.manifest.list.v2+json",
          "manifest": "application/vnd.docker.distribution.manifest.v2+json",
          "config": "application/vnd.docker.container.image.v1+json",
          "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip"}
COMPRESSORS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zstd": lambda data: subprocess.check_output(["zstd", "-q"], input=data),
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": bz2.compress,
}
# Version 2, effective, with CAP_NET_RAW permitted.
CAP_NET_RAW = bytes.fromhex("01000002" "00200000" + "00" * 12)


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def blob_path(digest):
    return "blobs/" + digest.replace(":", "/")


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1:]


def file(name, data=b"", **fields):
    return name, data, fields


def folder(name, mode=0o755, **fields):
    return file(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target, **fields):
    return file(name, type=tarfile.SYMTYPE, linkname=target, **fields)


def hard_link(name, target):
    return file(name, type=tarfile.LNKTYPE, linkname=target)


def xattrs(values):
    """For an entry's pax_headers."""
    return {f"SCHILY.xattr.{key}": value.decode(errors="surrogateescape")
            for key, value in values.items()}


def tar(*entries, format=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format, encoding="utf-8") as archive:
        for name, data, fields in entries:
            add_entry(archive, name, data, **fields)
    return output.getvalue()


def pack(files):
    return tar(*(file(name, data) for name, data in files.items()))


def config_for(layers, architecture="amd64", **settings):
    return {"architecture": architecture, "os": "linux", "created": "2020-01-02T03:04:05Z",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [digest_of(layer) for layer in layers]}}


def named(descriptor, name):
    return {**descriptor, "annotations": {"org.opencontainers.image.ref.name": name}}


def for_platform(descriptor, architecture, os="linux", **more):
    return {**descriptor, "platform": {"os": os, "architecture": architecture, **more}}


class Blobs(dict):
    """Contents by digest. Each method adds some, and returns a descriptor."""

    def add(self, media_type, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self[digest_of(data)] = data
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    def manifest(self, config, stored_layers, types=OCI):
        return self.add(types["manifest"], {
            "schemaVersion": 2, "mediaType": types["manifest"],
            "config": self.add(types["config"], config),
            "layers": [self.add(types["layer"], layer) for layer in stored_layers]})

    def image(self, layers, compression="plain", types=OCI, **settings):
        stored = map(COMPRESSORS[compression], layers)
        return self.manifest(config_for(layers, **settings), stored, types)

    def index(self, *descriptors, types=OCI):
        return self.add(types["index"], {"schemaVersion": 2, "mediaType": types["index"],
                                         "manifests": descriptors})

    def layout(self, *descriptors):
        """An OCI layout's files, by name."""
        return {**{blob_path(digest): data for digest, data in self.items()},
                "oci-layout": b'{"imageLayoutVersion":"1.0.0"}',
                "index.json": json.dumps({"schemaVersion": 2, "manifests": descriptors}).encode()}


def layout(layers, name="app", **options):
    blobs = Blobs()
    return blobs.layout(named(blobs.image(layers, **options), name))


def archive(layers, name="app", **options):
    return pack(layout(layers, name, **options))


def docker_files(layers, tags=("app:latest",), compression="plain", **settings):
    """As "docker save" wrote them before version 25."""
    config = json.dumps(config_for(layers, **settings)).encode()
    config_name = digest_of(config).removeprefix("sha256:") + ".json"
    stored = {f"{number}/layer.tar": COMPRESSORS[compression](layer)
              for number, layer in enumerate(layers)}
    listing = [{"Config": config_name, "RepoTags": tags, "Layers": list(stored)}]
    return {**stored, config_name: config, "manifest.json": json.dumps(listing).encode()}


def write_folder(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path
