"""Slow artefacts, kept outside the checkout and named after their inputs."""
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "alcove"


def cached(name: str, inputs: object, make: Callable[[Path], None]) -> Path:
    """Returns the file or folder that make(path) creates, calling it once for each repr(inputs).

    Concurrent callers wait for one another, and a failed call leaves nothing.
    """
    path = folder() / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"
    if path.exists():
        return path
    folder().mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=folder()) as scratch:
                make(Path(scratch) / name)
                (Path(scratch) / name).rename(path)
    return path
