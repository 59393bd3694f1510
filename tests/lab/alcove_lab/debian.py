"""Debian's packages, from whichever mirror this machine's apt uses."""
import re
import tempfile
from pathlib import Path

from . import cache, tools
from .errors import LabError

SUITE = "bookworm"


def mirrors() -> dict[str, str]:
    """Maps each of Debian 12's suites that apt knows to its address."""
    targets = tools.run("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                        "Origin: Debian", "Identifier: Packages").decode()
    found = dict(line.split() for line in targets.splitlines() if line.startswith(SUITE))
    if SUITE not in found:
        raise LabError("apt knows no mirror of Debian 12: run 'apt-get update' on Debian 12")
    return found


def mmdebstrap_arguments(packages: list[str]) -> list[str]:
    """What follows the suite and the target. mmdebstrap does not read apt's settings itself."""
    settings = re.findall(r"^Acquire::(?:Check-|https?::Proxy).*$",
                          tools.run("apt-config", "dump").decode(), re.MULTILINE)
    sources = [f"deb {address} {suite} main" for suite, address in mirrors().items()
               if not suite.endswith("-backports")]
    return [
        f"--include={','.join(packages)}",
        *(f"--aptopt={setting}" for setting in settings),
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")),
        *sources,
    ]


def unpack_backports(packages: list[str], destination: Path) -> None:
    """Uses a private sources list, and so leaves the machine's apt and its packages alone."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "sources.list").write_text(f"deb {mirrors()[SUITE]} {SUITE}-backports main\n")
        apt = ["apt-get", f"-oDir::Etc::SourceList={scratch}/sources.list",
               "-oDir::Etc::SourceParts=-", f"-oDir::State::Lists={scratch}/lists",
               f"-oDir::Cache={scratch}"]
        tools.run(*apt, "update", "--error-on=any")
        unpack([f"{package}/{SUITE}-backports" for package in packages], destination, apt)


def unpack(packages: list[str], destination: Path, apt: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tools.run(*apt, "download", *packages, cwd=Path(scratch))
        for archive in Path(scratch).glob("*.deb"):
            tools.run("dpkg-deb", "-x", archive, destination)


def uninstalled(package: str) -> Path:
    """The files of a package that would start a service if it were installed."""
    return cache.cached(package, SUITE, lambda path: unpack([package], path, ["apt-get"]))
