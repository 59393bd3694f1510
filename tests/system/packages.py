"""Alcove's Debian packages, for the tests that examine and install them."""
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from alcove_lab import tools

SOURCE = Path(__file__).parents[2]


def make(build, *arguments):
    # Spelled as the Makefile spells it, or its record of which headers were used would not apply.
    folder = build.relative_to(SOURCE) if build.is_relative_to(SOURCE) else build
    subprocess.run(["make", "-s", "-C", SOURCE, f"BUILD={folder}", *arguments], check=True,
                   env={**os.environ, "MAKEFLAGS": ""}, timeout=3600)


def built(build):
    """Maps the packages' names to their files."""
    make(build, "deb")
    return {path.name.split("_")[0]: path for path in (build / "deb").glob("*.deb")}


def for_a_host(build):
    return {name: path for name, path in built(build).items() if name.startswith("alcove")}


def next_version(package, destination):
    """The same files as a later release, which dpkg upgrades to."""
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / "tree"
        tools.run("dpkg-deb", "--raw-extract", package, tree)
        control = tree / "DEBIAN/control"
        control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+next", control.read_text()))
        tools.run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", tree, destination)
    return destination


def with_a_byte_changed(image, section):
    """In the middle of that section of a PE file."""
    entry = image.index(section.encode().ljust(8, b"\0"))
    size, _, _, start = struct.unpack_from("<4I", image, entry + 8)
    changed = bytearray(image)
    changed[start + size // 2] ^= 1
    return bytes(changed)
