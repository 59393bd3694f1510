"""Neither a device nor a stray access of dom0's reaches the hypervisor's or the zones' memory."""
import json
import re
import signal
from pathlib import Path

import pytest

DMA = (Path(__file__).parent / "dom0/dma.py").read_text()
VTD, AMD_VI = "intel-iommu", "amd-iommu,pt=off"
TOUCH = """
import mmap, os, sys
print(mmap.mmap(os.open("/dev/mem", os.O_RDWR), 4096, offset=int(sys.argv[1], 16))[0])
"""


def hidden_addresses(lab):
    return re.search(r"image is at (\w+), the heap at (\w+), and the pool from (\w+)",
                     lab.log()).groups()


@pytest.mark.parametrize("unit, is_on", [(VTD, True), (AMD_VI, True), (VTD, False)])
def test_a_device_reaches_only_dom0s_ram(new_lab, unit, is_on):
    lab = new_lab(f"--emulator-args=-device {unit} -device edu,dma_mask=0xffffffffffffffff",
                  "--hypervisor-args", "iommu=on" if is_on else "iommu=off")
    image, _, pool = hidden_addresses(lab)
    reached = json.loads(lab.check("python3", "-c", DMA, image, pool).text)
    assert reached == {"dom0": True, "pool": not is_on, "hypervisor": not is_on}
    assert json.loads(lab.sh("alcove host info --json"))["iommu"] == is_on
    assert re.search(f"iommu +{'ok' if is_on else 'warning'}", lab.sh("alcove host check"))


def test_a_stray_access_from_dom0_faults(lab):
    assert lab.check("python3", "-c", TOUCH, "f0000").text.strip().isdigit()
    for address in hidden_addresses(lab):
        assert lab.run("python3", "-c", TOUCH, address).code == 128 + signal.SIGSEGV
        assert f"refused dom0 the address {address}" in lab.sh("alcove host log")
