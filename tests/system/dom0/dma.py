"""In dom0, with QEMU's edu device. Says what DMA does at each physical address given in hex."""
import ctypes
import json
import mmap
import struct
import sys
import time
from pathlib import Path

BUFFER, SOURCE, TARGET, COUNT, COMMAND = 0x40000, 0x80, 0x88, 0x90, 0x98
START, TO_MEMORY = 1, 2
PATTERN = b"written by DMA.."

device = next(path.parent for path in Path("/sys/bus/pci/devices").glob("*/device")
              if path.read_text().strip() == "0x11e8")
(device / "enable").write_text("1")
with open(device / "config", "r+b") as config:
    config.seek(4)
    config.write(b"\x06")  # memory, and bus mastering
with open(device / "resource0", "r+b") as resource:
    registers = (ctypes.c_uint64 * 512).from_buffer(mmap.mmap(resource.fileno(), 4096))

page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE)
with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
    pagemap.seek(ctypes.addressof(ctypes.c_char.from_buffer(page)) // 4096 * 8)
    own = struct.unpack("Q", pagemap.read(8))[0] % (1 << 55) * 4096


def transfer(source, target, direction):
    registers[SOURCE // 8], registers[TARGET // 8] = source, target
    registers[COUNT // 8] = len(PATTERN)
    registers[COMMAND // 8] = START | direction
    while registers[COMMAND // 8] & START:
        time.sleep(0.01)


def copy(source, target, through):
    transfer(source, BUFFER + through, 0)
    transfer(BUFFER + through, target, TO_MEMORY)


def read(address, through):
    page[:16] = bytes(16)
    copy(address, own, through)
    return page[:16]


def keeps_a_write(address, through):
    page[:16] = PATTERN
    copy(own, address, through)
    return read(address, through + 16) == PATTERN


image, pool = (int(word, 16) for word in sys.argv[1:])
print(json.dumps({"dom0": keeps_a_write(own + 64, 0), "pool": keeps_a_write(pool, 64),
                  "hypervisor": read(image, 128)[:4] == struct.pack("I", 0xe85250d6)}))
