"""Debian's packages, from whichever mirror this machine's apt uses."""
import contextlib
import platform
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import cache, tools
from .errors import LabError

# Oldest first.
SUITES = ["bookworm", "trixie"]


def own_suite() -> str:
    suite = platform.freedesktop_os_release().get("VERSION_CODENAME")
    if suite not in SUITES:
        raise LabError("the lab needs Debian 12 or 13")
    return suite


def mirrors(suite: str) -> dict[str, str]:
    """Maps a release's suites to the addresses that apt has for this machine's."""
    targets = tools.run("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                        "Origin: Debian", "Identifier: Packages").decode()
    found = dict(line.replace(own_suite(), suite, 1).split() for line in targets.splitlines()
                 if line.startswith(own_suite()))
    if suite not in found:
        raise LabError("apt knows no mirror of Debian: run 'apt-get update'")
    return found


def sources(suite: str) -> list[str]:
    return [f"deb {address} {name} main" for name, address in mirrors(suite).items()
            if not name.endswith("-backports")]


def mmdebstrap_arguments(suite: str, packages: list[str]) -> list[str]:
    """What follows the suite and the target. mmdebstrap does not read apt's settings itself."""
    settings = re.findall(r"^Acquire::(?:Check-|https?::Proxy).*$",
                          tools.run("apt-config", "dump").decode(), re.MULTILINE)
    return [
        f"--include={','.join(packages)}",
        *(f"--aptopt={setting}" for setting in settings),
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")),
        *sources(suite),
    ]


@contextlib.contextmanager
def private_apt(sources: list[str]) -> Iterator[list[str]]:
    """A command that knows only these, and leaves the machine's apt and its packages alone."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "sources.list").write_text("\n".join(sources))
        apt = ["apt-get", f"-oDir::Etc::SourceList={scratch}/sources.list",
               "-oDir::Etc::SourceParts=-", f"-oDir::State::Lists={scratch}/lists",
               f"-oDir::Cache={scratch}"]
        tools.run(*apt, "update", "--error-on=any")
        yield apt


def unpack_backports(packages: list[str], destination: Path) -> None:
    suite = own_suite()
    with private_apt([f"deb {mirrors(suite)[suite]} {suite}-backports main"]) as apt:
        unpack([f"{package}/{suite}-backports" for package in packages], destination, apt)


def upgrades(suite: str, status: bytes, added: list[str]) -> Path:
    """A flat repository with what a host needs for that release. The status is its dpkg's file."""
    def fetch(path: Path) -> None:
        (path / "partial").mkdir(parents=True)
        path.with_name("status").write_bytes(status)
        with private_apt(sources(suite)) as apt:
            tools.run(*apt, f"-oDir::State::Status={path.with_name('status')}",
                      f"-oDir::Cache::Archives={path}", "-oDebug::NoLocking=1", "-y",
                      "--download-only", "--no-install-recommends", "full-upgrade", *added)
        (path / "Packages").write_bytes(tools.run("dpkg-scanpackages", ".", cwd=path))

    versions = re.findall(rb"^(?:Package|Version): .*", status, re.MULTILINE)
    return cache.cached("upgrades", (suite, versions, added), fetch)


def unpack(packages: list[str], destination: Path, apt: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tools.run(*apt, "download", *packages, cwd=Path(scratch))
        for archive in Path(scratch).glob("*.deb"):
            tools.run("dpkg-deb", "-x", archive, destination)


def uninstalled(package: str) -> Path:
    """The files of a package that would start a service if it were installed."""
    return cache.cached(package, own_suite(), lambda path: unpack([package], path, ["apt-get"]))


def promtool() -> Path:
    package = "prometheus" if own_suite() == "bookworm" else "promtool"
    return uninstalled(package) / "usr/bin/promtool"
