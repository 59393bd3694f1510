"""Time and peak memory of loading an archive, against "podman load".

This one runs on the build machine, as root: loading involves no hypervisor, and emulation would
only compare how well SHA-256 and inflate survive it.
"""
import contextlib
import functools
import gzip
import hashlib
import io
import json
import os
import random
import re
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from alcove_lab import images, tools
from alcove_lab.errors import LabError

from ..comparison import Comparison, interleave
from ..hosts import Hosts

LAYER_BYTES = 50_000_000
SIZES = {"100 MB": 2, "1 GB": 20}
MAX_ROUNDS = 3
SAMPLE_SECONDS = 0.01


class Cost(NamedTuple):
    milliseconds: float
    mebibytes: float


def sample_files() -> dict[str, bytes]:
    """A layer's worth of a real Debian system's files."""
    layer = io.BytesIO(images.only_layer(images.debian_with("python3")))
    with tarfile.open(fileobj=layer) as root:
        files = [(entry.name, reader.read()) for entry in root
                 if entry.isfile() and (reader := root.extractfile(entry))]
    random.Random(0).shuffle(files)
    chosen, room = {}, LAYER_BYTES
    for name, data in files:
        if (cost := len(data) + 2 * tarfile.BLOCKSIZE) <= room:
            chosen[name], room = data, room - cost
    return dict(sorted(chosen.items()))


def make_layer(files: dict[str, bytes], folder: str) -> bytes:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for name, data in files.items():
            images.add_entry(archive, os.path.normpath(f"{folder}/{name}"), data)
    return layer.getvalue()


def write_archive(path: Path, layer_count: int, is_compressed: bool) -> None:
    """An oci-archive, written a layer at a time."""
    files = sample_files()
    with tarfile.open(path, "w") as archive:
        def add_blob(kind: str, data: bytes) -> dict[str, object]:
            digest = hashlib.sha256(data).hexdigest()
            images.add_entry(archive, f"blobs/sha256/{digest}", data)
            return {"mediaType": images.MEDIA_TYPE + kind, "digest": f"sha256:{digest}",
                    "size": len(data)}

        layers, diff_ids = [], []
        for number in range(layer_count):
            layer = make_layer(files, f"copy{number}")
            diff_ids.append(f"sha256:{hashlib.sha256(layer).hexdigest()}")
            layers.append(add_blob("layer.v1.tar+gzip", gzip.compress(layer, 4)) if is_compressed
                          else add_blob("layer.v1.tar", layer))
        config = add_blob("config.v1+json", json.dumps({
            "architecture": "amd64", "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": diff_ids}}).encode())
        manifest = add_blob("manifest.v1+json", json.dumps({
            "schemaVersion": 2, "config": config, "layers": layers}).encode())
        images.add_entry(archive, "oci-layout", b'{"imageLayoutVersion":"1.0.0"}')
        images.add_entry(archive, "index.json",
                         json.dumps({"schemaVersion": 2, "manifests": [manifest]}).encode())


def peak_kibibytes(pid: str) -> int:
    """The sum of the high-water marks of a process and its living descendants."""
    with contextlib.suppress(OSError):
        own = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        children = [child for listing in Path(f"/proc/{pid}/task").glob("*/children")
                    for child in listing.read_text().split()]
        return sum(map(int, own)) + sum(map(peak_kibibytes, children))
    return 0


def load(command: Callable[[str], list[str]], archive: Path) -> Cost:
    """Into an empty store, with nothing of the run before left to write back."""
    with tempfile.TemporaryDirectory() as store, archive.open("rb") as source:
        os.sync()
        start, peak = time.monotonic(), 0
        with subprocess.Popen(command(store), stdin=source, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, peak_kibibytes(str(process.pid)))
                time.sleep(SAMPLE_SECONDS)
        if process.returncode:
            raise LabError(f"{command(store)[0]} could not load {archive}")
        return Cost((time.monotonic() - start) * 1000, peak / 1024)


def race(program: Path, archive: Path, rounds: int) -> dict[str, list[Cost]]:
    def alcove(store: str) -> list[str]:
        return [str(program), "--store", store, "load", "--fd", "0"]

    def podman(store: str) -> list[str]:
        return ["podman", f"--root={store}/root", f"--runroot={store}/run", f"--tmpdir={store}/tmp",
                "--storage-driver=overlay", "--events-backend=none", "load", "-qi", str(archive)]

    return interleave({"alcove": functools.partial(load, alcove, archive),
                       "podman": functools.partial(load, podman, archive)}, rounds)


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if os.geteuid():
        tools.announce("skipping image_load, which needs root")
        return []
    results = []
    for kind in "plain", "gzip":
        per_layer = {}
        for size, layer_count in SIZES.items():
            with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
                write_archive(Path(archive.name), layer_count, kind == "gzip")
                costs = race(hosts.build / "bin/alcove-image", Path(archive.name),
                             min(rounds, MAX_ROUNDS))
            times = {name: [cost.milliseconds for cost in each] for name, each in costs.items()}
            peaks = {name: [cost.mebibytes for cost in each] for name, each in costs.items()}
            results += [Comparison(f"load {size} {kind}", "ms", times),
                        Comparison(f"load {size} {kind}, memory", "MiB", peaks)]
            per_layer[size] = [value / layer_count for value in times["alcove"]]
        results.append(Comparison(f"load {kind}, per layer", "ms", per_layer, subject="1 GB"))
    return results
