"""Zones start as private copies of a booted kernel, and give back the memory that they free."""
import json

import pytest

import zones

MIB = 1 << 20
COPY = "alcove: started as a copy of a template"
MAX_TEMPLATES = 6


def host(lab):
    """Also waits for a template that is being made."""
    return json.loads(lab.check("alcove", "host", "info", "--json").stdout)


def is_copy(lab, *options):
    with zones.named(lab, "origin") as zone:
        lab.check("alcove", "run", "--name", "origin", *options, "busybox", "true")
        return COPY in zone.console()


def test_a_zone_is_a_copy_unless_it_asks_to_boot(lab):
    host(lab)
    is_copy(lab)
    assert is_copy(lab)
    assert not is_copy(lab, "--cold")


def test_a_new_size_boots_once_and_its_copies_have_that_size(lab):
    options = ["-m", "200m", "--cpus", "2"]
    host(lab)
    assert not is_copy(lab, *options)
    with zones.started(lab, "sized", *options) as zone:
        assert COPY in zone.console()
        assert zone.sh("taskset 2 cut -d' ' -f39 /proc/self/stat") == "1"
        assert 160 * MIB < int(zone.sh("cat /sys/fs/cgroup/memory.max")) < 200 * MIB


def test_copies_share_no_identity_and_no_writes(lab):
    script = ("hostname; cat /proc/sys/kernel/random/boot_id; head -c16 /dev/urandom | md5sum;"
              "grep stack /proc/self/maps; test ! -e /mark; touch /mark")
    outputs = [lab.check("alcove", "run", "--rm", "busybox", "sh", "-ec", script).text
               for _ in range(10)]
    assert len({line for output in outputs for line in output.splitlines()}) == 40


def test_a_copy_of_an_old_template_has_the_present_time(lab):
    host(lab)
    lab.sh("date -s '+1 day'")
    try:
        before, zone, after = lab.sh("date +%s; alcove run --rm busybox date +%s; date +%s").split()
    finally:
        lab.sh("date -s '-1 day'")
    assert int(before) - 1 <= int(zone) <= int(after)


def test_an_idle_copy_is_small(lab):
    with zones.started(lab, "small", command=["sleep", "1000"]) as zone:
        # By then its journal has been written, and any first report of free pages made.
        zone.sh("sleep 6")
        assert zone.inspect()["resident_bytes"] < 14 * MIB


def test_freed_memory_goes_back_to_the_pool(lab):
    with zones.started(lab, "breathing", "--shm-size", "256m") as zone:
        zone.sh("dd if=/dev/zero of=/dev/shm/big bs=1M count=200")
        full = zone.inspect()["resident_bytes"]
        assert full > 200 * MIB
        zone.sh("rm /dev/shm/big")
        lab.wait_for(f"[ $(alcove inspect breathing | jq .resident_bytes) -lt {full - 180 * MIB} ]")
        script = "seq 300000 >/dev/shm/again; seq 300000 | cmp - /dev/shm/again && echo same"
        assert zone.sh(script) == "same"


def test_a_new_init_replaces_the_templates_under_running_copies(lab):
    with zones.started(lab, "older") as zone:
        host(lab)
        lab.sh("cd /usr/lib/alcove; cp -p alcove-init new; mv new alcove-init")
        assert not is_copy(lab)
        assert is_copy(lab)
        assert zone.sh("ls /bin | grep -x vi") == "vi"
    lab.wait_for("[ $(alcove host info --json | jq .templates) = 1 ]")


@pytest.mark.slow
def test_the_templates_are_bounded(lab):
    for size in range(64, 64 + MAX_TEMPLATES + 1):
        is_copy(lab, "-m", f"{size}m")
        host(lab)
    assert host(lab)["templates"] == MAX_TEMPLATES
    assert not is_copy(lab, "-m", "64m")
