"""What to emulate, as "up" was asked for it."""
import os
from dataclasses import dataclass, field
from pathlib import Path

from . import debian
from .errors import LabError

MIN_MEMORY_MIB = 512
BOCHS_MAX_MEMORY_MIB = 2048
BOCHS_MAX_CPUS = 8
MAX_CPUS = 64
MIN_NODE_MEMORY_MIB = 128
# What "kvm" becomes where this machine's own KVM will not do.
EMULATED_KVM = "kvm-in-tcg"


@dataclass
class Machine:
    """An empty or zero field takes its default in resolve()."""

    cpu: str = ""
    accel: str = ""
    cpus: int = 0
    memory_mib: int = 0
    numa: int = 0
    cpu_model: str = ""
    firmware: str = "bios"
    suite: str = ""
    share: str = ""
    packages: list[str] = field(default_factory=list)
    online: bool = False
    plain: bool = False
    no_agent: bool = False
    hypervisor_args: str = ""
    kernel_args: str = ""
    emulator_args: str = ""
    gdb: bool = False
    keep: bool = False
    timeout: float = 0

    @property
    def on_bochs(self) -> bool:
        return self.cpu == "intel" and self.accel == "tcg"

    @property
    def has_outer_lab(self) -> bool:
        return self.accel == EMULATED_KVM

    @property
    def is_slow(self) -> bool:
        return self.on_bochs or self.has_outer_lab

    @property
    def runs_agent(self) -> bool:
        return not (self.plain or self.no_agent)

    def resolve(self) -> None:
        """Fills in the defaults, and refuses whatever could not be honoured."""
        self._choose_accelerator()
        self.cpus = self.cpus or (1 if self.on_bochs else min(max(2, self.numa), MAX_CPUS))
        self.memory_mib = self.memory_mib or (BOCHS_MAX_MEMORY_MIB if self.on_bochs else 6144)
        self.timeout = self.timeout or (900 if self.is_slow else 300)
        self.suite = self.suite or debian.own_suite()
        if debian.SUITES.index(self.suite) < debian.SUITES.index(debian.own_suite()):
            raise LabError(f"--suite {self.suite} cannot run what this later Debian has built")
        if self.memory_mib < MIN_MEMORY_MIB:
            raise LabError(f"--memory must be at least {MIN_MEMORY_MIB}M")
        if self.cpus > MAX_CPUS:
            raise LabError(f"--cpus must be at most {MAX_CPUS}")
        if self.plain and self.hypervisor_args:
            raise LabError("--plain boots no hypervisor: drop it, or --hypervisor-args")
        if self.share and not Path(self.share).is_dir():
            raise LabError(f"--share: {self.share} is not a folder")
        if self.has_outer_lab and self.gdb:
            raise LabError("--gdb cannot reach a KVM inside the emulator; use --accel tcg")
        if self.on_bochs:
            self._check_bochs_limits()
        if self.numa > self.cpus:
            raise LabError(f"--numa must be at most {self.cpus}, since each node needs a CPU")
        if self.numa * MIN_NODE_MEMORY_MIB > self.memory_mib:
            raise LabError(f"--numa {self.numa} needs --memory of at least "
                           f"{self.numa * MIN_NODE_MEMORY_MIB}M")

    def _choose_accelerator(self) -> None:
        nested = nested_kvm_vendor()
        self.cpu = self.cpu or (nested if nested and self.accel != "tcg" else "amd")
        self.accel = self.accel or ("kvm" if self.cpu == nested else "tcg")
        if self.accel == "kvm" and self.cpu != nested:
            if self.cpu == "intel":
                raise LabError("--accel kvm: KVM on this machine offers no VT-x to its guests, and "
                               "the emulator's has only AMD-V; use --cpu amd, or --accel tcg")
            self.accel = EMULATED_KVM

    def _check_bochs_limits(self) -> None:
        needs_qemu = {
            "--share": bool(self.share),
            "--numa": bool(self.numa),
            "--firmware uefi": self.firmware == "uefi",
            "--gdb": self.gdb,
            f"--memory above {BOCHS_MAX_MEMORY_MIB}M": self.memory_mib > BOCHS_MAX_MEMORY_MIB,
            f"--cpus above {BOCHS_MAX_CPUS}": self.cpus > BOCHS_MAX_CPUS,
        }
        for option, asked in needs_qemu.items():
            if asked:
                raise LabError(f"{option} needs QEMU, and --cpu intel is Bochs; use --cpu amd")


def nested_kvm_vendor() -> str | None:
    """The vendor whose virtualisation extensions KVM passes on to this user's guests."""
    if os.access("/dev/kvm", os.R_OK | os.W_OK):
        for vendor in ("amd", "intel"):
            nested = Path(f"/sys/module/kvm_{vendor}/parameters/nested")
            if nested.exists() and nested.read_text().strip() in ("1", "Y"):
                return vendor
    return None
