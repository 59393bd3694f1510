"""In dom0: prints the 32-bit integer at a symbol of the kernel's."""
import struct
import sys

with open("/proc/kallsyms") as symbols:
    address = next(int(line.split()[0], 16) for line in symbols if line.split()[2] == sys.argv[1])
with open("/proc/kcore", "rb") as core:
    table, count = struct.unpack("32xQ16xH", core.read(58))
    core.seek(table)
    for offset, start, size in struct.iter_unpack("8xQQ8xQ16x", core.read(56 * count)):
        if start <= address < start + size:
            core.seek(offset + address - start)
            print(*struct.unpack("i", core.read(4)))
            break
