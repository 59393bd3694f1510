"""In dom0: has QEMU's edu device, at a PCI address, write zeros to physical addresses in hex."""
import ctypes
import mmap
import sys
import time
from pathlib import Path

BUFFER, SOURCE, TARGET, COUNT, COMMAND = 0x40000, 0x80, 0x88, 0x90, 0x98
START, TO_MEMORY = 1, 2

device = Path("/sys/bus/pci/devices") / sys.argv[1]
with open(device / "config", "r+b") as config:
    config.seek(4)
    config.write(b"\x06")  # memory, and bus mastering
with open(device / "resource0", "r+b") as resource:
    registers = (ctypes.c_uint64 * 512).from_buffer(mmap.mmap(resource.fileno(), 4096))

for address in sys.argv[2:]:
    registers[SOURCE // 8], registers[TARGET // 8] = BUFFER, int(address, 16)
    registers[COUNT // 8] = 4
    registers[COMMAND // 8] = START | TO_MEMORY
    while registers[COMMAND // 8] & START:
        time.sleep(0.01)
