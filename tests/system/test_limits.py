"""Limits that are kept from outside a zone."""
import zones
from agent_checks import SETTINGS, ask, assert_refused, settings


def test_a_fraction_of_a_cpu_and_a_small_disk_are_all_that_a_zone_gets(lab):
    with zones.started(lab, "meagre", "--cpus", "0.25", "--disk", "32m") as zone:
        cgroup = f"/sys/fs/cgroup/alcove/{zone.inspect()['id']}"
        assert lab.sh(f"cat {cgroup}/cgroup.procs") == str(zone.inspect()["vmm_pid"])
        assert lab.sh(f"cat {cgroup}/cpu.max") == "25000 100000"
        assert int(zone.sh("df -k / | awk 'END { print $2 }'")) <= 32 << 10
        zone.sh("while :; do :; done >/dev/null 2>&1 &")
        lab.wait_for(f"grep -E '^nr_throttled [0-9]{{2}}' {cgroup}/cpu.stat")
        # The sample spans five periods, and may catch parts of two more.
        assert 0 < ask(lab, "stats", "--json", "meagre")[0]["cpu_percent"] < 50


def test_the_cpu_that_a_file_server_gets_for_its_start_is_taken_back(lab):
    with zones.started(lab, "served", "-v", "/tmp:/host") as zone:
        quota = lab.sh(f"cat /sys/fs/cgroup/alcove/{zone.inspect()['id']}/cpu.max")
        assert quota == "100000 100000"


def test_a_timeout_ends_even_a_paused_zone(lab):
    with zones.started(lab, "late", "--timeout", "15s") as zone:
        lab.check("alcove", "pause", "late")
        assert zone.ending() == (137, "timeout")


def test_logs_are_rotated_and_promises_of_memory_are_counted(lab):
    pool_bytes = ask(lab, "host", "info", "--json")["pool_bytes"]
    with settings(lab, log_size="256k", memory_overcommit=(768 << 20) / pool_bytes):
        with zones.started(lab, "chatty", command=["sh", "-c", "seq 200000; sleep 1000"]) as zone:
            assert_refused(lab.run("alcove", "run", "busybox"), 125, "memory_overcommit")
            assert len(ask(lab, "ps", "-a", "--json")) == 1
            lab.wait_for("alcove logs --tail 1 chatty | grep -x 200000")
            kept = lab.check("alcove", "logs", "chatty").stdout
            files = f"/var/lib/alcove/zones/{zone.inspect()['id']}/output.*"
            assert int(lab.sh(f"cat {files} | wc -c")) <= 256 << 10
    assert len(kept) > 50_000
    assert b"".join(b"%d\n" % number for number in range(1, 200001)).endswith(kept)


def test_bad_settings_keep_the_agent_from_starting(lab):
    with settings(lab):
        lab.write(SETTINGS, b'{"memory_overcomit": 2}')
        result = lab.run("sh", "-c", "alcove-lab-agent kill; alcove-lab-agent start")
        lab.sh(f"echo {{}} >{SETTINGS}; alcove-lab-agent start")
    assert_refused(result, 1, "did you mean 'memory_overcommit'?")
