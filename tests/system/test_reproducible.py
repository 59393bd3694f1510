"""Two builds of one source give the same hypervisor and the same zone kernel. No emulator."""
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import packages

NOBODY = 65534
SOURCES = [".ci", "dom0-agent", "guest-kernel-config", "hypervisor", "include"]


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def built_elsewhere(name):
    """The digest of that file, from a build that shares only the source and the tools with ours."""
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    # Another user cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        source = home / "another/source"
        for folder in SOURCES:
            shutil.copytree(packages.SOURCE / folder, source / folder, copy_function=shutil.copy)
        shutil.copy(packages.SOURCE / "Makefile", source)
        if user:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
        settings = {"PATH": os.defpath, "HOME": home, "TZ": "FAR-13", "LC_ALL": "POSIX"}
        subprocess.run(["make", "-s", "BUILD=output", f"output/{name}"], cwd=source, env=settings,
                       umask=0o077, check=True, timeout=3600, **user)
        return digest(source / "output" / name)


@pytest.mark.parametrize("name", [
    "alcove.elf", pytest.param("zone-kernel", marks=pytest.mark.slow)])
def test_another_build_gives_the_same_bytes(build, name):
    assert built_elsewhere(name) == digest(build / name)
