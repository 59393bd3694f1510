"""OCI archives made from Debian's packages, so that no registry is needed."""
import hashlib
import io
import json
import re
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from . import cache, debian, tools

BUSYBOX = Path("/bin/busybox")
MEDIA_TYPE = "application/vnd.oci.image."
SEARCH_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def add_entry(archive: tarfile.TarFile, name: str, data: bytes = b"", **fields: Any) -> None:
    """The fields are attributes of TarInfo, such as mode, type and linkname."""
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    for field, value in fields.items():
        setattr(entry, field, value)
    archive.addfile(entry, io.BytesIO(data))


def write_oci_archive(path: Path, name: str, layers: list[bytes], config: dict[str, Any]) -> None:
    """The layers are uncompressed tar files; config holds Cmd, Env, User and so on."""
    with tarfile.open(path, "w") as archive:
        def add_blob(kind: str, data: bytes) -> dict[str, Any]:
            digest = hashlib.sha256(data).hexdigest()
            add_entry(archive, f"blobs/sha256/{digest}", data)
            return {"mediaType": MEDIA_TYPE + kind, "digest": f"sha256:{digest}", "size": len(data)}

        stored = [add_blob("layer.v1.tar", layer) for layer in layers]
        image = {"architecture": "amd64", "os": "linux", "config": config,
                 "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in stored]}}
        manifest = {"schemaVersion": 2, "mediaType": MEDIA_TYPE + "manifest.v1+json",
                    "config": add_blob("config.v1+json", json.dumps(image).encode()),
                    "layers": stored}
        entry = add_blob("manifest.v1+json", json.dumps(manifest).encode())
        entry["annotations"] = {"org.opencontainers.image.ref.name": name}
        index = {"schemaVersion": 2, "manifests": [entry]}
        add_entry(archive, "index.json", json.dumps(index).encode())
        add_entry(archive, "oci-layout", b'{"imageLayoutVersion":"1.0.0"}')


def busybox_layer() -> bytes:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for name in ("bin", "dev", "etc", "home", "proc", "root", "sys", "usr", "usr/bin", "var"):
            add_entry(archive, name, type=tarfile.DIRTYPE, mode=0o755)
        add_entry(archive, "tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add_entry(archive, "etc/passwd", b"root:x:0:0:root:/root:/bin/sh\n"
                                         b"nobody:x:65534:65534:nobody:/home:/bin/false\n")
        add_entry(archive, "etc/group", b"root:x:0:\nnobody:x:65534:\n")
        add_entry(archive, "bin/busybox", BUSYBOX.read_bytes(), mode=0o755)
        add_entry(archive, "usr/bin/env", type=tarfile.SYMTYPE, linkname="../../bin/busybox")
        for applet in tools.run(BUSYBOX, "--list").decode().split():
            if applet != "busybox":
                add_entry(archive, f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
    return layer.getvalue()


def busybox() -> Path:
    layer = busybox_layer()
    config = {"Cmd": ["sh"], "Env": [SEARCH_PATH]}
    return cache.cached("image-busybox", (hashlib.sha256(layer).digest(), config),
                        lambda path: write_oci_archive(path, "busybox", [layer], config))


def debian_with(*packages: str, without: tuple[str, ...] = ()) -> Path:
    """This machine's Debian, named "debian", less the files that match a pattern in without."""
    config = {"Cmd": ["bash"], "Env": [SEARCH_PATH]}
    suite = debian.own_suite()

    def build(path: Path) -> None:
        tools.announce(f"building a Debian image (a minute or two; kept in {cache.folder()})")
        layer = tools.run_as_root("mmdebstrap", "--mode=root", "--variant=apt", suite, "-",
                                  *(f"--dpkgopt=path-exclude={pattern}" for pattern in without),
                                  *debian.mmdebstrap_arguments(suite, list(packages)))
        write_oci_archive(path, "debian", [layer], config)

    return cache.cached("image-debian", (suite, sorted(packages), config, *without), build)


def only_layer(image: Path) -> bytes:
    """Of an archive that debian_with() made."""
    with tarfile.open(image) as archive:
        layer = archive.extractfile(max(archive, key=lambda member: member.size))
        assert layer
        return layer.read()


def programs_layer(*programs: Path) -> bytes:
    """Dynamically linked programs of the build machine's, in /bin, with their libraries."""
    files = {f"bin/{program.name}": program for program in programs}
    for library in re.findall(r"(?<=\s)/\S+", tools.run("ldd", *programs).decode()):
        if not library.endswith(":"):
            files[library[1:]] = Path(library)
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for name, source in files.items():
            add_entry(archive, name, source.read_bytes(), mode=0o755)
    return layer.getvalue()


def of_layers(*layers: bytes) -> bytes:
    """An archive for "alcove image load -t NAME"."""
    with tempfile.NamedTemporaryFile() as archive:
        write_oci_archive(Path(archive.name), "unnamed", list(layers), {"Env": [SEARCH_PATH]})
        return archive.read()


def busybox_with(*layers: bytes) -> bytes:
    return of_layers(busybox_layer(), *layers)


def busybox_with_curl() -> bytes:
    """And with openssl."""
    return busybox_with(programs_layer(Path("/usr/bin/curl"), Path("/usr/bin/openssl")))
