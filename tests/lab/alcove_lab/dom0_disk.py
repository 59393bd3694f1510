"""dom0's disk: a private copy of a cached Debian root, with this build's files written into it."""
import re
import subprocess
from pathlib import Path, PurePosixPath

from . import cache, debian, dom0_kernel, tools
from .errors import LabError

SOURCE = Path(__file__).parent.parent / "dom0"
# About 16 GiB, and a whole number of cylinders, which Bochs insists on.
CYLINDERS, HEADS, SECTORS_PER_TRACK = 32768, 16, 63


def base_root(suite: str, extra_packages: list[str]) -> Path:
    listed = re.findall(rf"^([^#\s]+)(?: {suite})?$", (SOURCE / "packages.txt").read_text(), re.M)
    packages = sorted({*listed, *extra_packages})
    kernel, script = dom0_kernel.of(suite), SOURCE / "build-root"

    def build(path: Path) -> None:
        tools.announce(f"building dom0's root (a minute or two; kept in {cache.folder()})")
        path.touch()
        tools.run_as_root(script, path, str(CYLINDERS * HEADS * SECTORS_PER_TRACK), suite,
                          kernel.modules, *debian.mmdebstrap_arguments(suite, packages))
        path.chmod(0o444)

    return cache.cached("dom0-root", (packages, kernel.release, script.read_text()), build)


def create(disk: Path, suite: str, extra_packages: list[str]) -> None:
    tools.run("cp", "--reflink=auto", "--no-preserve=mode", base_root(suite, extra_packages), disk)


def replay_journal(disk: Path) -> None:
    """Makes a disk whose emulator was killed safe for install()."""
    result = subprocess.run([tools.find("e2fsck"), "-p", "-E", "journal_only", disk],
                            capture_output=True, text=True)
    if result.returncode > 1:
        raise LabError(f"dom0's disk is damaged; 'down' and 'up' make a new one:\n{result.stdout}")


def debugfs(disk: Path, commands: list[str]) -> list[str]:
    """Returns the error messages, since debugfs exits with 0 whatever happens."""
    result = subprocess.run([tools.find("debugfs"), "-w", "-f", "-", disk], text=True,
                            input="\n".join(commands) + "\n", capture_output=True)
    return result.stderr.splitlines()[1:]


def install(disk: Path, files: dict[str, Path]) -> None:
    """Writes each file at its path in dom0, with neither root nor a mount."""
    folders = sorted({str(parent) for path in files for parent in PurePosixPath(path).parents})
    probes = debugfs(disk, [f'stat "{path}"' for path in [*folders, *files]])
    missing = {message.partition(": File not found")[0] for message in probes}
    errors = debugfs(disk, [
        *(f'mkdir "{path}"' for path in folders if path in missing),
        *(f'rm "{path}"' for path in files if path not in missing),
        *(f'write "{source}" "{path}"' for path, source in files.items()),
    ])
    if errors:
        raise LabError("cannot write to dom0's disk:\n" + "\n".join(errors))
