"""dom0's kernel: Debian's stock one, in the version that the driver is built against."""
import functools
import lzma
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import cache, debian, tools
from .errors import LabError

REPOSITORY = Path(__file__).resolve().parents[3]
INIT = REPOSITORY / "tests/lab/dom0/init"
# Only tracers use these, and checking them is most of the time that a module takes to load.
SLOW_SECTIONS = [".BTF", "__mcount_loc", "_ftrace_eval_map"]


@dataclass(frozen=True)
class Kernel:
    root: Path
    release: str

    @property
    def bzimage(self) -> Path:
        return self.root / f"boot/vmlinuz-{self.release}"

    @property
    def modules(self) -> Path:
        return self.root / f"lib/modules/{self.release}"


def root_with_kernel_of(suite: str) -> Path:
    """Of a later release than this machine's, with its headers and its compiler."""
    packages = ["linux-headers-amd64", "linux-image-amd64", "make"]

    def build(path: Path) -> None:
        tools.announce(f"fetching {suite}'s kernel (a minute or two; kept in {cache.folder()})")
        path.mkdir()
        tools.run_as_root("env", "INITRD=No", "mmdebstrap", "--mode=root", "--variant=apt", suite,
                          path / "root", *debian.mmdebstrap_arguments(suite, packages))

    return cache.cached("kernel-root", (suite, packages), build) / "root"


@functools.cache
def of(suite: str) -> Kernel:
    root = Path("/") if suite == debian.own_suite() else root_with_kernel_of(suite)
    headers = "linux-headers-6.12-amd64" if suite == "bookworm" else "linux-headers-amd64"
    depends = tools.run("dpkg-query", f"--admindir={root}/var/lib/dpkg", "-Wf${Depends}", headers)
    match = re.search(r"linux-headers-([^\s,]+)", depends.decode())
    if not match or not Kernel(root, match[1]).bzimage.exists():
        raise LabError("Debian's kernel 6.12 or its headers are missing: run 'make setup'")
    return Kernel(root, match[1])


def driver_for(kernel: Kernel) -> Path:
    """For a kernel other than the one that make builds it for."""
    sources = sorted([*REPOSITORY.glob("dom0-agent/driver/*"), *REPOSITORY.glob("include/*/*")])

    def build(path: Path) -> None:
        path.write_bytes(tools.run_as_root(INIT.with_name("build-driver"), kernel.root,
                                           kernel.release, REPOSITORY))

    return cache.cached("driver", (kernel, [path.read_bytes() for path in sources]), build)


def module_files(kernel: Kernel, modules: list[str]) -> list[Path]:
    """The modules and what they need, in loading order."""
    plan = tools.run("modprobe", "--config=/dev/null", f"--dirname={kernel.root}",
                     f"--set-version={kernel.release}", "--show-depends", "--all", *modules)
    names = re.findall(r"^insmod (\S+)", plan.decode(), re.MULTILINE)
    return [Path(name) for name in dict.fromkeys(names)]


def initramfs(kernel: Kernel, drivers: list[str]) -> Path:
    """Uncompressed: BusyBox, the init script, and the modules for the root and the network."""
    modules = ["crc32c_generic", "ext4", *drivers]

    def build(path: Path) -> None:
        tree = path.with_name("tree")
        for name in ("bin", "dev", "modules", "proc", "root"):
            (tree / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", tree / "bin")
        shutil.copy(INIT, tree)
        for index, file in enumerate(module_files(kernel, modules)):
            module = tree / f"modules/{index:02}-{file.stem}"
            module.write_bytes(lzma.decompress(file.read_bytes()))
            tools.run("objcopy", *(f"--remove-section={name}" for name in SLOW_SECTIONS), module)
        path.write_bytes(pack_initramfs(tree))

    inputs = (kernel.release, modules, SLOW_SECTIONS, INIT.read_text())
    return cache.cached("dom0-initramfs", inputs, build)


def pack_initramfs(tree: Path) -> bytes:
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    return tools.run("cpio", "-o", "-Hnewc", "-R0:0", stdin=names.encode(), cwd=tree)
