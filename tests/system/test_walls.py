"""Neither a device nor a stray access of dom0's reaches the hypervisor's or the zones' memory."""
import contextlib
import json
import mmap
import re
import signal
from pathlib import Path

import pytest

import lent_memory
import zones
from test_guests import PASSES, command
from test_lending import KERNEL_READS

DMA = (Path(__file__).parent / "dom0/dma.py").read_text()
KERNEL_INTEGER = (Path(__file__).parent / "dom0/kernel_integer.py").read_text()
VTD = "intel-iommu,intremap=on,eim=on"
# With this one QEMU 10.0 loses the I/O APIC's interrupts, under plain Linux too. So the serial
# port is polled, and a slot announces its device by MSI.
AMD_VI = """amd-iommu,intremap=on,xtsup=on,pt=off -global isa-serial.irq=0
    -global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off"""
EDU = "edu,dma_mask=0xffffffffffffffff"
AT_BOOT, PLUGGED = "0000:00:10.0", "0000:01:00.0"
TOUCH = """
import mmap, os, sys
print(mmap.mmap(os.open("/dev/mem", os.O_RDWR), 4096, offset=int(sys.argv[1], 16))[0])
"""


def hidden_addresses(lab):
    return re.search(r"image is at (\w+), and the heap at (\w+)", lab.log()).groups()


class Server:
    """A lab that passes for a bare server, with APIC IDs 0 and 256, an IOMMU and a device to aim.

    Its RAM is a file, in which offsets are physical addresses.
    """

    def __init__(self, temporary_lab, folder, unit, *flags):
        self.ram = folder / "ram"
        machine = f"""-object memory-backend-file,id=ram,size=2G,share=on,mem-path={self.ram}
            -machine memory-backend=ram -device {unit} -device {EDU},addr=10
            -device pcie-root-port,id=bay,chassis=1 -smp 1,sockets=2,cores=129,maxcpus=258
            -device max-x86_64-cpu,socket-id=1,core-id=0,thread-id=0"""
        self.booting = temporary_lab("--accel", "tcg", "--cpu-model", "max,la57=off,hypervisor=off",
                                     "--memory", "2G", f"--emulator-args={machine}", *flags)

    @contextlib.contextmanager
    def running(self):
        try:
            with self.booting as self.lab, zones.started(self.lab, "victim") as zone:
                self.zones_page = lent_memory.page_of(zone, self.ram.parent)
                yield self
        finally:
            self.ram.unlink(missing_ok=True)

    def reached_by(self, device):
        """What the device can overwrite, which is then put back."""
        with open(self.ram, "r+b") as file, mmap.mmap(file.fileno(), 0) as ram:
            targets = {"hypervisor": int(hidden_addresses(self.lab)[0], 16),
                       "zone": self.zones_page}
            before = {at: ram[at:at + 4] for at in targets.values()}
            self.lab.check("python3", "-c", DMA, device, *map(hex, before))
            reached = {name for name, at in targets.items() if ram[at:at + 4] != before[at]}
            for at, word in before.items():
                ram[at:at + 4] = word
        return reached

    def says_that_devices_are_confined(self):
        is_confined = json.loads(self.lab.sh("alcove host info --json"))["iommu"]
        assert re.search(f"iommu +{'ok' if is_confined else 'warning'}",
                         self.lab.sh("alcove host check"))
        return is_confined


@pytest.fixture(scope="module", params=[VTD, AMD_VI], ids=["vtd", "amdvi"])
def server(request, temporary_lab, tmp_path_factory):
    """With a command line such as servers often have."""
    with Server(temporary_lab, tmp_path_factory.mktemp("ram"), request.param,
                "--kernel-args", "iommu=pt iommu.strict=0").running() as running:
        yield running


def type_file(device):
    return f"/sys/bus/pci/devices/{device}/iommu_group/type"


def assert_is_held(server, device):
    for looser in "identity", "DMA-FQ":
        refusal = server.lab.run("sh", "-c", f"echo {looser} >{type_file(device)}")
        assert b"Permission denied" in refusal.stderr
    assert server.reached_by(device) == set()
    assert server.says_that_devices_are_confined()


def test_a_device_reaches_neither_a_zone_nor_the_hypervisor(server):
    assert_is_held(server, AT_BOOT)


def test_nor_does_one_that_is_plugged_in_later(server):
    assert server.lab.cli("monitor", "device_add", f"{EDU},bus=bay").text == ""
    server.lab.wait_for(f"test -e /sys/bus/pci/devices/{PLUGGED}/resource0")
    assert_is_held(server, PLUGGED)
    server.lab.sh(f"echo 1 >/sys/bus/pci/devices/{PLUGGED}/remove")
    assert server.says_that_devices_are_confined()


def test_a_device_that_root_sets_free_is_reported(server):
    lab, file = server.lab, type_file(AT_BOOT)
    try:
        lab.sh(f"chmod u+w {file}; echo DMA-FQ >{file}")
        assert not server.says_that_devices_are_confined()
        assert f"{AT_BOOT} can reach zones' memory: its translations are" in lab.sh("dmesg")
        lab.sh(f"echo identity >{file}")
        assert not server.says_that_devices_are_confined()
        assert server.reached_by(AT_BOOT) == {"hypervisor", "zone"}
    finally:
        lab.sh(f"echo DMA >{file}; chmod u-w {file}")
    assert server.says_that_devices_are_confined()


def test_a_remapped_interrupt_and_a_zone_reach_apic_id_256(server):
    lab = server.lab
    assert re.findall(r"^apicid\s*: (\d+)", lab.sh("cat /proc/cpuinfo"), re.M) == ["0", "256"]
    network = "grep 'IR-PCI-MSIX.*input' /proc/interrupts"
    number, _, before = lab.sh(network).split()[:3]
    lab.sh(f"echo 1 >/proc/irq/{number.rstrip(':')}/smp_affinity_list")
    lab.wait_for(f"[ $({network} | awk '{{print $3}}') -gt {before} ]")
    assert lab.sh("taskset 2 " + command("memory")) == PASSES


def test_dom0_cannot_read_the_zones_page_either(server):
    assert server.lab.check("python3", "-c", KERNEL_READS, hex(server.zones_page)).text == "(fault)"


def test_dom0_sees_a_bare_machine(server):
    lab = server.lab
    assert "hypervisor" not in lab.sh("cat /proc/cpuinfo").split()
    assert "kernel on bare hardware" in lab.sh("dmesg")
    assert lab.check("python3", "-c", KERNEL_INTEGER, "virt_spin_lock_key").text.strip() == "0"


@pytest.mark.slow
def test_with_the_iommu_off_a_device_reaches_everything(temporary_lab, tmp_path):
    with Server(temporary_lab, tmp_path, VTD, "--hypervisor-args", "iommu=off").running() as server:
        assert server.reached_by(AT_BOOT) == {"hypervisor", "zone"}
        assert not server.says_that_devices_are_confined()
        assert "IR-" not in server.lab.sh("cat /proc/interrupts")
        # The firmware has left x2APIC on, which Linux must now undo.
        assert "x2apic disabled" in server.lab.sh("dmesg")
        assert "CPUs: 1 for dom0, 1 parked" in server.lab.log()


def test_a_host_without_an_iommu_says_so(lab):
    assert not json.loads(lab.sh("alcove host info --json"))["iommu"]
    assert re.search("iommu +warning .*enable VT-d", lab.sh("alcove host check"))


def test_a_stray_access_from_dom0_faults(lab):
    assert lab.check("python3", "-c", TOUCH, "f0000").text.strip().isdigit()
    for address in hidden_addresses(lab):
        assert lab.run("python3", "-c", TOUCH, address).code == 128 + signal.SIGSEGV
        assert f"refused dom0 the address {address}" in lab.sh("alcove host log")
