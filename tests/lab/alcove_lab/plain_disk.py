"""A disk with plain Debian, on which Alcove's packages can be installed with no network."""
import re
from pathlib import Path

from . import cache, debian, disk_host, dom0_kernel, tools

BUILDER = Path(__file__).resolve().parents[3] / "dom0-agent/packaging/image"
SIZE = "8G"
KERNEL_ARGUMENTS = "console=ttyS0,115200 oops=panic no_timer_check cryptomgr.notests"
# DKMS runs depmod, which under emulation would unpack the other 4,000 modules for minutes.
KEPT_MODULES = ["*crc*", "*failover*", "*virtio*", "drivers/net/tun.*", "fs/autofs/*",
                "fs/efivarfs/*", "fs/ext4/*", "fs/fat/*", "fs/jbd2/*", "fs/mbcache.*",
                "fs/nls/nls_ascii.*", "fs/nls/nls_cp437.*"]
DPKG_OPTIONS = ["force-unsafe-io", "path-exclude=*/modules/*/kernel/*",
                *(f"path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")),
                *(f"path-include=*/modules/*/kernel/{name}" for name in KEPT_MODULES)]
EXTRA_PACKAGES = ["openssh-server"]


def dependencies(packages: list[Path]) -> set[str]:
    fields = ",".join(tools.run("dpkg-deb", "-f", path, "Depends").decode() for path in packages)
    return set(re.findall(r"(?:^|,)\s*(?!alcove|linux-)([a-z][^\s,]+)", fields))


def with_dependencies_of(packages: list[Path]) -> Path:
    grub_settings = f"GRUB_TIMEOUT=0\\nGRUB_CMDLINE_LINUX=\"{KERNEL_ARGUMENTS}\"\\n"
    public_key = disk_host.ssh_key().with_suffix(".pub").read_text().strip()
    options = [
        f"--include={','.join(sorted({*dependencies(packages), *EXTRA_PACKAGES}))}",
        *(f"--dpkgopt={option}" for option in DPKG_OPTIONS),
        f"--essential-hook=printf '{grub_settings}' >>\"$1/etc/default/grub\"",
        "--customize-hook=mkdir -p -m700 \"$1/root/.ssh\"",
        f"--customize-hook=echo '{public_key}' >\"$1/root/.ssh/authorized_keys\"",
    ]

    def build(path: Path) -> None:
        tools.announce(f"building a plain Debian disk (a few minutes; kept in {cache.folder()})")
        path.touch()
        tools.run_as_root(BUILDER / "build-disk", path, SIZE, *options)
        path.chmod(0o444)

    sources = [BUILDER / "build-disk", BUILDER / "install-grub", *(BUILDER / "debian").rglob("*")]
    texts = [path.read_text() for path in sorted(sources) if path.is_file()]
    release = dom0_kernel.of(debian.own_suite()).release
    return cache.cached("plain-disk", (SIZE, options, texts, release), build)
