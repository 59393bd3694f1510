"""Finds the RAM that dom0 has lent to zones, and reads it through the emulator."""
import json
import mmap

BLOCK = 2 << 20
# The driver marks a lent block's pages as offline, which is bit 23 of their flags.
LIST_BLOCKS = """
import itertools, json, os
file = os.open("/proc/kpageflags", os.O_RDONLY)
firsts = itertools.takewhile(len, (os.pread(file, 8, 512 * 8 * n) for n in itertools.count()))
print(json.dumps([n << 21 for n, flags in enumerate(firsts) if flags[2] & 0x80]))
"""


def blocks(lab):
    return json.loads(lab.check("python3", "-c", LIST_BLOCKS).stdout)


def contents(lab, folder):
    """Yields the address and the bytes of each run of lent blocks."""
    starts, file = blocks(lab), folder / "lent"
    while starts:
        count = next((n for n, at in enumerate(starts) if at != starts[0] + n * BLOCK), len(starts))
        lab.cli("monitor", "pmemsave", hex(starts[0]), hex(count * BLOCK), f'"{file}"')
        yield starts[0], file.read_bytes()
        file.unlink()
        del starts[:count]


def page_of(zone, folder):
    """Has the zone fill a page that only it has, and returns that page's physical address."""
    zone.sh(f"printf %s-%s {zone.name} page >/dev/shm/page")
    start = f"{zone.name}-page".encode().ljust(64, b"\0")
    return next(address + at for address, data in contents(zone.lab, folder)
                for at in range(0, len(data), mmap.PAGESIZE) if data.startswith(start, at))
