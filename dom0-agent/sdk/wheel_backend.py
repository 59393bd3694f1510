"""Usage: wheel_backend.py FOLDER

Builds the SDK's wheel. It is also pip's build backend (PEP 517), so that an install from git
fetches nothing else.
"""
import base64
import hashlib
import io
import re
import sys
import tarfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
VERSION = re.findall(r'__version__ = "(.*)"', (HERE / "alcove/__init__.py").read_text())[0]
NAME = f"alcove-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.1
Name: alcove
Version: {VERSION}
Summary: Run commands in Alcove's zones, on this host or over ssh
License: MIT
Requires-Python: >=3.10
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: alcove\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def package_files() -> list[str]:
    return sorted(f"alcove/{path.name}" for path in (HERE / "alcove").iterdir()
                  if path.suffix in (".py", ".typed"))


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    files = {name: (HERE / name).read_bytes() for name in package_files()}
    files[f"{NAME}.dist-info/METADATA"] = METADATA.encode()
    files[f"{NAME}.dist-info/WHEEL"] = WHEEL.encode()
    record = f"{NAME}.dist-info/RECORD"
    files[record] = "".join([*(record_line(*each) for each in files.items()),
                             f"{record},,\n"]).encode()
    path = Path(wheel_directory, f"{NAME}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    path = Path(sdist_directory, f"{NAME}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for name in ["pyproject.toml", "wheel_backend.py", *package_files()]:
            archive.add(HERE / name, f"{NAME}/{name}")
        entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        entry.size = len(METADATA)
        archive.addfile(entry, io.BytesIO(METADATA.encode()))
    return path.name


if __name__ == "__main__":
    build_wheel(sys.argv[1])
