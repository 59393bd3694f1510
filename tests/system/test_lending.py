"""One pool of RAM: dom0 lends it to zones from the right node, and gets it back."""
import re
from subprocess import PIPE

import pytest

import lent_memory
import zones
from agent_checks import ask, assert_refused, running
from alcove_lab import images
from imaging.making import file, tar

MIB = 1 << 20
# Uses so many MiB, says so, and holds them until its input ends.
HOLD = """
import mmap, sys
memory = mmap.mmap(-1, int(sys.argv[1]) << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
print("held", flush=True)
sys.stdin.read()
"""
# Pages of files, and between them the kernel's records of names, which it cannot move.
FILL_CACHE = """
truncate -s 4G /var/tmp/hollow
for part in $(seq 0 15); do
    dd if=/var/tmp/hollow of=/dev/null bs=1M skip=$((part * 256)) count=256 status=none
    ls /var/tmp/absent-$RANDOM-{1..500} 2>/dev/null || true
done
"""
# The kernel reads a string through its own map of all RAM, as it does for any file's name.
KERNEL_READS = """
import ctypes, os, sys
os.makedirs("/run/tracing", exist_ok=True)
ctypes.CDLL(None).mount(b"none", b"/run/tracing", b"tracefs", 0, None)
os.chdir("/run/tracing")
def put(name, text):
    with open(name, "w") as file:
        file.write(text)
def peek(place):
    put("kprobe_events", f"p:peek __x64_sys_getsid seen={place}")
    put("events/kprobes/peek/enable", "1")
    os.getsid(0)
    put("events/kprobes/peek/enable", "0")
    return open("trace").read().rpartition("seen=")[2].strip()
print(peek(f"@{int(peek('@page_offset_base:u64')) + int(sys.argv[1], 16):#x}:string"))
"""
VALID, ENABLED, HAS_ADDRESS, DEFERRED, POISON = (1 << bit for bit in (63, 60, 58, 44, 43))


@pytest.fixture(scope="module")
def server(temporary_lab):
    with temporary_lab("--accel", "tcg", "--memory", "4G", "--numa", "2") as lab:
        yield lab


def pool_mib(lab, key):
    return ask(lab, "host", "info", "--json")[key] // MIB


def meminfo_mib(lab, key):
    return int(re.search(rf"{key}: +(\d+)", lab.sh("cat /proc/meminfo"))[1]) // 1024


def with_room_for(mib):
    return "--cold", f"-m{mib + 128}m", f"--shm-size={mib}m"


def fill(mib):
    return "dd", "if=/dev/zero", "of=/dev/shm/all", "bs=1M", f"count={mib}", "status=none"


def take_turns(lab, build, rounds):
    def bytes_given():
        return ask(lab, "host", "info", "--json")["counters"]["bytes_fresh"]

    probe = file("bin/zone-probe", (build / "zone-probe").read_bytes(), mode=0o755)
    lab.check("alcove", "image", "load", "-t", "probe", stdin=images.busybox_with(tar(probe)))
    try:
        for _ in range(rounds):
            lab.check("bash", "-c", FILL_CACHE, timeout=600)
            assert meminfo_mib(lab, "MemFree") < 400
            before = bytes_given()
            lab.check("alcove", "run", "--rm", "--cold", "-m3440m", "probe",
                      "zone-probe", "touch-large", "3072", timeout=600)
            assert bytes_given() - before > 3072 * MIB
            assert lab.check("python3", "-c", HOLD, "3072", timeout=600).text == "held"
        assert "oom" not in lab.sh("dmesg").lower()
    finally:
        lab.run("rm", "/var/tmp/hollow")


def test_a_zone_and_then_dom0_use_three_quarters_of_the_host(server, build):
    assert meminfo_mib(server, "MemTotal") > 3800
    take_turns(server, build, rounds=1)


def test_free_blocks_that_cannot_be_lent_do_not_hide_those_that_can(server):
    """Linux would sooner hand out the ISA range than give up its cache."""
    ratios = "/proc/sys/vm/lowmem_reserve_ratio"
    usual = server.sh(f"cat {ratios}")
    try:
        server.sh(f"echo 1 >/proc/sys/vm/drop_caches; echo 1 >{ratios}")
        server.check("bash", "-c", FILL_CACHE, timeout=600)
        server.sh(f"echo 0 >{ratios}")
        server.check("alcove", "run", "--rm", *with_room_for(600), "busybox", *fill(600))
    finally:
        server.sh(f"echo {usual} >{ratios}; rm /var/tmp/hollow")


def test_a_large_zone_spends_nothing_on_bounce_buffers(server):
    said = server.check("alcove", "run", "--rm", "--cold", "-m3440m", "busybox",
                        "head", "-1", "/proc/meminfo").text
    assert 3440 - int(said.split()[1]) // 1024 < 100


@pytest.mark.slow
def test_they_do_so_twenty_times_over(new_lab, build):
    take_turns(new_lab("--memory", "4G"), build, rounds=20)


def test_a_zones_pages_come_from_the_node_that_it_runs_on_and_go_back(server):
    def lent_mib_by_node():
        starts = lent_memory.blocks(server)
        return [2 * sum((at >= 4 << 30) == node for at in starts) for node in (0, 1)]

    def await_idle_pool():
        """It holds a template, the reserve and some blocks at hand."""
        server.wait_for(f"alcove host info --json | jq -e '.pool_lent_bytes < {300 * MIB}'")

    await_idle_pool()
    for node in 0, 1:
        with zones.started(server, "placed", *with_room_for(400)) as zone:
            server.sh(f"taskset -apc {node} {zone.inspect()['vmm_pid']}")
            before = lent_mib_by_node()
            assert zone.exec(*fill(400)).code == 0
            after = lent_mib_by_node()
            assert after[node] - before[node] > 250 and after[1 - node] - before[1 - node] < 80
        await_idle_pool()


def test_a_zone_waits_for_what_dom0_uses_beyond_its_floor(server):
    with zones.started(server, "growing", *with_room_for(500)):
        held_mib = meminfo_mib(server, "MemAvailable") - 200
        with running(server, "python3", "-c", HOLD, str(held_mib), stdin=PIPE) as holder:
            assert holder.stdout.readline() == b"held\n"
            assert pool_mib(server, "pool_free_bytes") < 500
            with running(server, "alcove", "exec", "growing", *fill(500)) as growth:
                server.wait_for("alcove stats --json growing | jq -e '.[0].waiting_for'")
                assert_refused(server.run("alcove", "run", "--rm", "busybox"), 125, "host is full")
                holder.stdin.close()
                assert holder.wait(timeout=120) == 0
                assert growth.wait(timeout=120) == 0


def test_dom0s_kernel_cannot_read_a_zones_page_and_survives_trying(server, tmp_path):
    with zones.started(server, "private") as zone:
        page = lent_memory.page_of(zone, tmp_path)
        assert server.check("python3", "-c", KERNEL_READS, hex(page)).text == "(fault)"
    firmwares_date = server.check("python3", "-c", KERNEL_READS, "0xffff5").text
    assert re.fullmatch(r'"\d\d/\d\d/\d\d"', firmwares_date)


def test_a_memory_error_ends_that_zone_alone_and_retires_the_page(server, tmp_path):
    """It comes last, since it unloads the driver."""
    server.sh("echo 1 >/sys/devices/system/machinecheck/machinecheck0/check_interval")
    with zones.started(server, "hurt") as hurt, zones.started(server, "whole") as whole:
        page = lent_memory.page_of(hurt, tmp_path)
        status = VALID | ENABLED | HAS_ADDRESS | DEFERRED | POISON
        server.cli("monitor", "mce", "0", "1", hex(status), "0", hex(page), "0")
        assert hurt.ending() == (137, "host-memory")
        assert "hardware error" in hurt.console()
        assert f"a memory error at {page:x}" in server.sh("alcove host log")
        assert whole.sh("echo here") == "here"
    server.sh("alcove-lab-agent kill || true")
    unload = 'import ctypes; exit(ctypes.CDLL(None).delete_module(b"alcove", 0))'
    server.wait_for(f"python3 -c '{unload}'")
    assert lent_memory.blocks(server) == [page - page % lent_memory.BLOCK]
