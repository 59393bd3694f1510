"""dom0's kernel: Debian's stock one, in the version that the driver is built against."""
import functools
import lzma
import re
import shutil
from pathlib import Path

from . import cache, tools
from .errors import LabError

INIT = Path(__file__).parent.parent / "dom0/init"
# Only tracers use these, and checking them is most of the time that a module takes to load.
SLOW_SECTIONS = [".BTF", "__mcount_loc", "_ftrace_eval_map"]


@functools.cache
def release() -> str:
    depends = tools.run("dpkg-query", "-W", "-f", "${Depends}", "linux-headers-6.12-amd64")
    match = re.search(r"linux-headers-(\S+)", depends.decode())
    if not match or not Path(f"/boot/vmlinuz-{match[1]}").exists():
        raise LabError("Debian's kernel 6.12 or its headers are missing: run 'make setup'")
    return match[1]


def bzimage() -> Path:
    return Path(f"/boot/vmlinuz-{release()}")


def module_files(modules: list[str]) -> list[Path]:
    """The modules and what they need, in loading order."""
    plan = tools.run("modprobe", "--config=/dev/null", f"--set-version={release()}",
                     "--show-depends", "--all", *modules).decode()
    return [Path(name) for name in dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE))]


def initramfs(drivers: list[str]) -> Path:
    """Uncompressed: BusyBox, the init script, and the modules for the root and the network."""
    modules = ["crc32c_generic", "ext4", *drivers]

    def build(path: Path) -> None:
        tree = path.with_name("tree")
        for name in ("bin", "dev", "modules", "proc", "root"):
            (tree / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", tree / "bin")
        shutil.copy(INIT, tree)
        for index, file in enumerate(module_files(modules)):
            module = tree / f"modules/{index:02}-{file.stem}"
            module.write_bytes(lzma.decompress(file.read_bytes()))
            tools.run("objcopy", *(f"--remove-section={name}" for name in SLOW_SECTIONS), module)
        path.write_bytes(pack_initramfs(tree))

    inputs = (release(), modules, SLOW_SECTIONS, INIT.read_text())
    return cache.cached("dom0-initramfs", inputs, build)


def pack_initramfs(tree: Path) -> bytes:
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    return tools.run("cpio", "-o", "-Hnewc", "-R0:0", stdin=names.encode(), cwd=tree)
