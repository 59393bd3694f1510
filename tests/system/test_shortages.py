"""When the host runs short of memory, disk or time, nobody loses anything for another's use."""
import contextlib

import pytest

import zones
from agent_checks import ask, assert_refused, await_status, leaving_nothing, running, settings

MIB = 1 << 20
FREE_BYTES = "$(df -B1 --output=avail /var/lib | tail -1)"
DISK_RESERVE = 512 * MIB


@pytest.fixture(scope="module")
def small_lab(temporary_lab):
    """Its pool has about 600 MiB."""
    with temporary_lab("--memory", "1280M", "--hypervisor-args", "dom0_mem=640M") as lab:
        yield lab


def await_waiting(lab, name, what):
    lab.wait_for(f"alcove stats --json {name} | jq -e '.[0].waiting_for == \"{what}\"'")


def test_idle_zones_cache_is_taken_back_for_one_that_grows(small_lab):
    lab = small_lab
    with contextlib.ExitStack() as stack:
        readers = []
        for name in "abc":
            readers.append(stack.enter_context(zones.started(lab, name, "-m320m")))
            readers[-1].sh("truncate -s 300M /file; cat /file >/dev/null")
        writer = stack.enter_context(zones.started(lab, "writer", "-m320m"))
        writer.sh("head -c 1048576 /dev/urandom >/dev/shm/one;"
                  "for n in $(seq 200); do cp /dev/shm/one /tmp/$n; done")
        assert writer.sh("md5sum /dev/shm/one /tmp/* | cut -c-32 | uniq -c").split()[0] == "201"
        assert [zone.sh("echo here") for zone in readers] == ["here"] * 3


def as_large_as_the_pool(lab):
    return "--cold", f"-m{ask(lab, 'host', 'info', '--json')['pool_bytes'] >> 20}m", "--shm-size=1g"


def fill_memory(name, mib):
    return f"dd if=/dev/zero of=/dev/shm/{name} bs=1M count={mib} 2>/dev/null"


def test_a_zone_that_grows_waits_until_there_is_memory_again(small_lab):
    lab = small_lab
    with zones.started(lab, "holder", *as_large_as_the_pool(lab)) as holder, \
            zones.started(lab, "growing", *as_large_as_the_pool(lab)):
        holder.sh(fill_memory("held", 200))
        free_mib = ask(lab, "host", "info", "--json")["pool_free_bytes"] >> 20
        with running(lab, "alcove", "exec", "growing", "sh", "-c",
                     fill_memory("grown", free_mib + 40)) as growth:
            await_waiting(lab, "growing", "memory")
            assert holder.sh("wc -c </dev/shm/held") == str(200 * MIB)
            assert_refused(lab.run("alcove", "run", "--rm", "busybox"), 125, "the host is full")
            lab.check("alcove", "rm", "-f", "holder")
            assert growth.wait(timeout=120) == 0


def test_only_the_cause_of_a_shortage_is_ended_and_it_is_flushed(small_lab):
    lab = small_lab
    with settings(lab, memory_wait="1s"):
        large = as_large_as_the_pool(lab)
        with leaving_nothing(lab, size="128m"), zones.named(lab, "greedy") as greedy, \
                zones.started(lab, "bystander", "-m128m") as bystander:
            bystander.sh(fill_memory("ballast", 56))
            result = lab.run("alcove", "run", "--name", "greedy", "-vkept:/v", *large, "busybox",
                             "sh", "-c", "echo saved >/v/file; tail /dev/zero")
            assert_refused(result, 137, "memory")
            assert greedy.ending() == (137, "host-memory")
            assert bystander.sh("wc -c </dev/shm/ballast") == str(56 * MIB)
        assert lab.sh("alcove run --rm -vkept:/v:ro busybox cat /v/file") == "saved"


@contextlib.contextmanager
def leaving_free(lab, size):
    try:
        lab.sh(f"sync; fallocate -l $(({FREE_BYTES} - {size})) /var/lib/filler")
        yield
    finally:
        lab.check("rm", "-f", "/var/lib/filler")


def test_a_zone_that_fills_the_hosts_disk_waits_while_its_neighbours_run_on(lab):
    with zones.started(lab, "hog") as hog, zones.started(lab, "neighbour") as neighbour:
        with leaving_free(lab, DISK_RESERVE + 8 * MIB), running(
                lab, "alcove", "exec", "hog", "dd", "if=/dev/zero", "of=/big", "bs=1M", "count=80",
                "conv=fsync") as writing:
            await_waiting(lab, "hog", "disk")
            neighbour.sh("seq 100000 >/small; sync")
            assert_refused(lab.run("alcove", "run", "--rm", "busybox"), 125, "the host is full")
            lab.check("alcove", "stop", "neighbour")
            lab.sh("rm /var/lib/filler")
            assert writing.wait(timeout=120) == 0
        assert hog.sh("wc -c </big") == str(80 * MIB)
        lab.check("alcove", "start", "neighbour")
        assert neighbour.sh("tail -1 /small") == "100000"


def test_a_disk_filled_through_a_host_directory_costs_nobody_a_byte(lab):
    chatter = "until [ -e /dev/shm/go ]; do usleep 50000; done; seq 100000 | tee /kept; sync"
    lab.sh("mkdir /var/lib/shared")
    try:
        with zones.started(lab, "hog", "-v/var/lib/shared:/mnt") as hog, \
                zones.started(lab, "neighbour", command=["sh", "-c", chatter]) as neighbour, \
                zones.started(lab, "doomed") as doomed, contextlib.ExitStack() as stack:
            # Or a zone's own write-back could make it wait before it is meant to.
            for zone in hog, neighbour, doomed:
                zone.sh("sync")
            stack.enter_context(leaving_free(lab, 4 * MIB))
            assert b"No space left" in hog.exec("sh", "-c", "fallocate -l 16G /mnt/all;"
                                                "cat /dev/zero >/mnt/rest").stderr
            neighbour.sh("touch /dev/shm/go")
            await_waiting(lab, "neighbour", "disk")
            # The agent still keeps its records, a gateway's too, and a removal needs no room.
            assert b"bad address" in doomed.exec("nc", "a.test", "80").stderr
            assert "a.test" in lab.check("alcove", "denials", "doomed").text
            lab.check("alcove", "pause", "hog")
            state = lab.sh(f"jq .state /var/lib/alcove/zones/{hog.inspect()['id']}/status.json")
            assert int(state) == hog.inspect()["state_code"]
            with running(lab, "alcove", "exec", "doomed", "sh", "-c", "seq 99999 >/file; sync"):
                await_waiting(lab, doomed.name, "disk")
                lab.check("alcove", "rm", "-f", "doomed")
            lab.sh("rm /var/lib/shared/* /var/lib/filler")
            assert neighbour.ending() == (0, "exited")
            expected = lab.sh("seq 100000")
            assert lab.check("alcove", "logs", "neighbour").text == expected
            lab.check("alcove", "cp", "neighbour:/kept", "/var/lib/shared")
            assert lab.sh("cat /var/lib/shared/kept") == expected
    finally:
        lab.sh("rm -r /var/lib/shared")


def test_freed_space_goes_back_to_the_host_and_volumes_count_in_stats(lab):
    def used_mib(path):
        return f"$(du -m {path} | cut -f1)"

    try:
        with zones.started(lab, "tidy", "-vroomy:/v") as zone:
            disk = f"/var/lib/alcove/zones/{zone.inspect()['id']}/disk"
            volume = "/var/lib/alcove/volumes-v1/roomy"
            write = "dd if=/dev/zero of={} bs=1M count=30 conv=fsync"
            zone.sh(write.format("/v/file"))
            assert ask(lab, "stats", "--json", "tidy")[0]["disk_written_bytes"] >= 30 * MIB
            zone.sh(write.format("/file"))
            small = f"[ {used_mib(disk)} -lt 10 ] && [ {used_mib(volume)} -lt 10 ]"
            assert min(map(int, lab.sh(f"echo {used_mib(disk)} {used_mib(volume)}").split())) >= 30
            zone.sh("rm /file /v/file; sync")
            lab.wait_for(small, timeout=30)
            # Also what is freed just before the end.
            zone.sh(f"{write.format('/file')}; {write.format('/v/file')}; rm /file /v/file")
            lab.sh(f"alcove kill tidy; {small}")
    finally:
        lab.run("alcove", "volume", "rm", "roomy")


@pytest.mark.slow
def test_a_boot_that_takes_over_a_minute_on_a_crowded_host_succeeds(lab):
    with zones.named(lab, "slow") as zone:
        lab.check("alcove", "create", "--name", "slow", "--cold", "busybox", "true")
        quota = "/sys/fs/cgroup/alcove/cpu.max"
        try:
            lab.sh(f"echo 1000 100000 >{quota}")
            with running(lab, "alcove", "start", "slow") as start:
                await_status(zone, state="running")
                age = f"$(ps -o etimes= -p {zone.inspect()['vmm_pid']})"
                lab.wait_for(f"[ {age} -gt 70 ]", timeout=100)
                assert start.poll() is None
                lab.sh(f"echo max >{quota}")
                assert start.wait(timeout=120) == 0
        finally:
            lab.sh(f"echo max >{quota}")
        assert zone.ending() == (0, "exited")
