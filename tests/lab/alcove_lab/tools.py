"""Running the build machine's programs."""
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .errors import LabError


def announce(message: str) -> None:
    print(f"alcove-lab: {message}", file=sys.stderr, flush=True)


def find(program: str) -> str:
    """Also looks in sbin, which an ordinary user's PATH lacks."""
    path = shutil.which(program, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if path is None:
        raise LabError(f"{program} is not installed: run 'make setup'")
    return path


def run(*command: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
    """Returns the output. What the program says is shown only if it fails."""
    result = subprocess.run([find(str(command[0])), *command[1:]], input=stdin, cwd=cwd,
                            capture_output=True)
    if result.returncode != 0:
        said = (result.stdout[-1000:] + result.stderr[-3000:]).decode(errors="replace")
        raise LabError(f"{' '.join(map(str, command[:2]))} failed:\n{said.strip()}")
    return result.stdout


def run_as_root(*command: str | Path) -> bytes:
    return run(*command) if os.geteuid() == 0 else run("sudo", *command)
