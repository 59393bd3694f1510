"""What a workload finds inside its zone."""
import json
from pathlib import Path

import pytest

import zones
from alcove_lab import images
from imaging.making import file, tar

MIB = 1 << 20
LINKED_KERNEL_ADDRESS = 0xffffffff81000000
NFT = "/usr/sbin/nft"
KILLED_FOR_MEMORY = b"alcove: killed for lack of memory: the zone has 128 MiB; raise --memory\n"
# What moby's contrib/check-config.sh calls necessary, but for Swarm's IPVS, and then the rest of
# what validators/types_unix.go of kubernetes/system-validators requires.
ASKED_OF_THE_KERNEL = """NAMESPACES NET_NS PID_NS IPC_NS UTS_NS CGROUPS CGROUP_SCHED CGROUP_BPF KEYS
    CGROUP_CPUACCT CGROUP_DEVICE CGROUP_FREEZER CPUSETS MEMCG POSIX_MQUEUE VETH BRIDGE NF_NAT
    BRIDGE_NETFILTER IP_NF_FILTER IP_NF_MANGLE IP_NF_NAT IP_NF_RAW IP_NF_TARGET_MASQUERADE
    IP6_NF_FILTER IP6_NF_MANGLE IP6_NF_NAT IP6_NF_RAW IP6_NF_TARGET_MASQUERADE NETFILTER_XT_MARK
    NETFILTER_XT_MATCH_ADDRTYPE NETFILTER_XT_MATCH_CONNTRACK
    INET EXT4_FS PROC_FS OVERLAY_FS FAIR_GROUP_SCHED CFS_BANDWIDTH NETFILTER_XT_TARGET_REDIRECT
    NETFILTER_XT_MATCH_COMMENT""".split()

# Reads the zone's clock between two readings of dom0's, and prints how far outside them it lies.
CLOCK_ERROR = """
import subprocess, sys, time
probe = subprocess.Popen(["alcove", "exec", "-i", sys.argv[1], "zone-probe", "clock"],
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
probe.stdout.readline()
before = time.time()
probe.stdin.write(b"?")
zone = float(probe.stdout.readline())
print(max(before - zone, zone - time.time(), 0))
"""

NESTED_CONTAINER = """
mkdir -p /nest/upper /nest/work /nest/root /nest/lower/bin /nest/lower/old /nest/lower/proc
cp /bin/busybox /nest/lower/bin
mount -t tmpfs changes /nest/upper && mkdir /nest/upper/files /nest/upper/work
mount -t overlay -o lowerdir=/nest/lower,upperdir=/nest/upper/files,workdir=/nest/upper/work \\
    nested /nest/root
mkfifo /nest/root/go
unshare -n -m -p -f sh -ec '
    cd /nest/root; pivot_root . old; busybox mount -t proc proc /proc
    : >/go; read _ </go
    busybox ip addr add 10.9.0.2/24 dev veth1; busybox ip link set veth1 up
    busybox ping -c1 10.9.0.1 >/written; echo nested pid $$' &
cat /nest/root/go
ip link add br0 type bridge; ip link add type veth
ip link set veth0 master br0; ip link set veth1 netns $!
ip addr add 10.9.0.1/24 dev br0; ip link set veth0 up; ip link set br0 up
nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }
     add rule ip t c ip saddr 10.9.0.2 counter'
echo >/nest/root/go; wait $!
ls /nest/upper/files/written
nft list ruleset | grep -o 'packets [0-9]*'
"""


@pytest.fixture(scope="module")
def probes(lab, build):
    """An image of busybox, zone-probe and nft, with no /etc."""
    own = tar(file(".wh.etc"),
              file("bin/zone-probe", (build / "zone-probe").read_bytes(), mode=0o755))
    lab.check("alcove", "image", "load", "-t", "probes",
              stdin=images.busybox_with(images.programs_layer(Path(NFT)), own))
    yield "probes"
    lab.check("alcove", "image", "rm", "probes")


@pytest.fixture(scope="module")
def plain(lab, probes):
    with zones.started(lab, "plain", "-m", "128m", image=probes) as zone:
        yield zone


@pytest.fixture(scope="module")
def tuned(lab, probes):
    options = """-m 256m --cpus 2 --shm-size 256m --ulimit nofile=100:200 --hostname tuned.example
        --add-host db:192.0.2.7 --read-only --tmpfs /scratch:size=1m,exec --pids-limit 40
        --sysctl net.core.somaxconn=77 --cap-drop chown --cap-add sys_nice""".split()
    idle = ["sh", "-c", "ulimit -Sn; ulimit -Hn; exec sleep 1000000"]
    with zones.started(lab, "tuned", *options, image=probes, command=idle) as zone:
        yield zone


@pytest.fixture(scope="module")
def privileged(lab, probes):
    with zones.started(lab, "privileged", "--privileged", image=probes) as zone:
        yield zone


def size_of(zone, path):
    return int(zone.sh(f"df -k {path}").splitlines()[1].split()[1]) << 10


def capabilities(zone, *options):
    return int(zone.sh("grep CapEff /proc/self/status", options).split()[1], 16)


def test_shared_memory_has_its_size(plain, tuned):
    assert size_of(plain, "/dev/shm") == 64 * MIB
    assert size_of(tuned, "/dev/shm") == 256 * MIB


def test_tmp_holds_more_than_memory(plain):
    script = "dd if=/dev/zero of=/tmp/big bs=1M count=140; stat -c %s /tmp/big; rm /tmp/big"
    assert int(plain.sh(script)) == 140 * MIB


def test_open_file_limits(lab, plain, tuned):
    assert int(plain.sh("ulimit -n")) >= 65536
    assert tuned.sh("ulimit -Sn; ulimit -Hn") == "100\n200"
    lab.wait_for("[ \"$(alcove logs tuned | xargs)\" = '100 200' ]")


def test_running_out_of_memory_ends_the_main_process_as_oom(lab):
    with zones.named(lab, "hog") as zone:
        result = lab.run(*"alcove run --name hog -m 128m busybox tail /dev/zero".split())
        assert (result.code, result.stderr) == (137, KILLED_FOR_MEMORY)
        assert zone.ending() == (137, "oom")


def test_running_out_of_memory_ends_only_that_exec(plain):
    result = plain.exec("tail", "/dev/zero")
    assert (result.code, result.stderr) == (137, KILLED_FOR_MEMORY)
    result = plain.exec("sh", "-c", "kill -9 $$")
    assert (result.code, result.stderr) == (137, b"")


def test_a_program_confines_itself_with_landlock(plain):
    assert int(plain.sh("mkdir /tmp/own; zone-probe landlock /tmp/own", ["-u", "1000"])) >= 6


def test_memory_policies_need_sys_nice_as_under_docker(plain, tuned):
    assert tuned.sh("zone-probe mempolicy") == "bound"
    assert b"not permitted" in plain.exec("zone-probe", "mempolicy").stderr


def test_mtab_and_pressure_are_there(plain, tuned):
    assert plain.sh("readlink /etc/mtab") == tuned.sh("readlink /etc/mtab") == "/proc/mounts"
    files = "/proc/pressure/cpu /proc/pressure/io /proc/pressure/memory /sys/fs/cgroup/cpu.pressure"
    assert plain.sh(f"cat {files}").count("some avg10=") == 4


@pytest.mark.parametrize("kind", ["plain", "privileged"])
def test_pressure_rises_when_programs_compete(kind, request):
    total = "sed -n 's/^some.*total=//p' /proc/pressure/cpu"
    crowd = "for n in $(seq 6); do seq 20000 | md5sum >/dev/null & done; wait"
    before, after = request.getfixturevalue(kind).sh(f"{total}; {crowd}; {total}").split()
    assert int(after) > int(before)


def test_a_name_has_at_most_255_bytes(plain):
    plain.sh(f"touch /tmp/{'n' * 255}; rm /tmp/{'n' * 255}")
    assert b"too long" in plain.exec("touch", "/tmp/" + "n" * 256).stderr


def test_a_small_zone_can_watch_a_large_repository(plain):
    watches, instances = plain.sh("cd /proc/sys/fs/inotify; cat *_watches *_instances").split()
    assert int(watches) >= 524288 and int(instances) >= 1024


def test_the_kernel_has_what_docker_and_kubernetes_ask_for(plain):
    lines = plain.sh("zcat /proc/config.gz | grep =y$").split()
    assert {f"CONFIG_{name}=y" for name in ASKED_OF_THE_KERNEL} - set(lines) == set()


def test_names_resolve_with_no_etc_and_no_network(plain, tuned):
    assert plain.sh("ping -c1 localhost; ping -c1 $(hostname)").count(" 0% packet loss") == 2
    assert tuned.sh("hostname; cat /etc/hostname").split() == ["tuned.example"] * 2
    assert tuned.sh("grep -w db /etc/hosts").split() == ["192.0.2.7", "db"]


def test_the_clock_is_dom0s_through_the_vdso_also_after_a_pause(lab, plain):
    assert float(lab.check("python3", "-c", CLOCK_ERROR, "plain").text) < 1
    lab.sh("alcove pause plain; sleep 2; alcove unpause plain")
    assert float(lab.check("python3", "-c", CLOCK_ERROR, "plain").text) < 1


@pytest.mark.parametrize("count", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_each_zone_has_its_own_randomness_at_once(lab, probes, count):
    inside = "zone-probe random; cat /proc/sys/kernel/random/boot_id"
    script = f"seq {count} | xargs -P2 -I@ alcove run --rm {probes} sh -ec '{inside}'"
    assert len(set(lab.sh(script, timeout=60 * count).split())) == 2 * count


def test_each_offered_instruction_set_runs(plain):
    assert {"sse4.2", "xsave", "avx2"} <= set(plain.sh("zone-probe instructions").split())


def test_vector_registers_survive_sharing_a_cpu(lab, plain, privileged):
    pids = " ".join(str(zone.inspect()["vmm_pid"]) for zone in (plain, privileged))
    pin = f"for pid in {pids}; do taskset -a -p %s $pid; done"
    spin = "head -c 300 /dev/zero | alcove exec -i %s zone-probe vectors %s"
    lab.sh(pin % "1")
    try:
        lab.sh(f"{spin % ('plain', 'A')} & {spin % ('privileged', 'B')}; wait $!")
    finally:
        lab.sh(pin % "ffffffff")


def test_two_cpus_both_work(tuned):
    script = "nproc; for mask in 1 2; do taskset $mask cut -d' ' -f39 /proc/self/stat; done"
    assert tuned.sh(script).split() == ["2", "0", "1"]


def test_the_workload_can_use_most_of_the_memory(tuned):
    limit = int(tuned.sh("cat /sys/fs/cgroup/memory.max"))
    assert 0.85 * 256 * MIB < limit < 256 * MIB
    tuned.sh(f"zone-probe touch {limit // MIB - 5}")


def test_a_huge_untouched_mapping_succeeds(plain):
    assert plain.exec("zone-probe", "map", "16384").code == 0


def test_capabilities_are_dockers(plain, tuned, privileged):
    chown, sys_nice, docker = 1 << 0, 1 << 23, 0xa80425fb
    assert capabilities(plain) == docker
    assert capabilities(plain, "-u", "1000") == 0
    assert capabilities(tuned) == docker & ~chown | sys_nice
    assert capabilities(privileged) == (1 << 41) - 1


def test_the_zones_own_kernel_is_closed_unless_privileged(plain, privileged):
    for script in ("mknod /dev/disk b 254 0 && head -c4 /dev/disk", "mount -t tmpfs none /tmp",
                   "echo 60 >/proc/sys/vm/swappiness", "mkdir /sys/fs/cgroup/mine"):
        assert plain.exec("sh", "-c", script).code != 0, script
        privileged.sh(script)


def status_field(zone, name, process="self"):
    return zone.sh(f"grep {name}: /proc/{process}/status").split()[1]


def test_a_default_filter_holds_the_main_process_and_execs(plain, privileged):
    assert [status_field(plain, "Seccomp", process) for process in ("1", "self")] == ["2", "2"]
    assert status_field(plain, "NoNewPrivs") == status_field(privileged, "Seccomp") == "0"
    for command in ("unshare", "-U", "true"), ("dmesg",):
        assert b"not permitted" in plain.exec(*command).stderr, command
    assert plain.exec("zone-probe", "io_uring", "text").code == 1


def test_the_filter_follows_capabilities_and_can_be_lifted(lab, probes):
    run = ["alcove", "run", "--rm", "-m", "128m"]
    lab.check(*run, "--cap-add", "sys_admin", probes, "unshare", "-m", "true")
    assert lab.check(*run, "--security-opt", "seccomp=unconfined", probes,
                     "unshare", "-U", "zone-probe", "io_uring", "text").text == "text"


def test_a_profile_replaces_the_filter_and_holds_the_reaper_too(lab):
    lab.write("/tmp/profile.json", json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 31}]}).encode())
    options = "--init --security-opt seccomp=/tmp/profile.json --security-opt no-new-privileges"
    with zones.started(lab, "profiled", "-m", "128m", *options.split()) as zone:
        assert b"Too many links" in zone.exec("mkdir", "/new").stderr
        zone.sh("unshare -U true")
        assert (status_field(zone, "NoNewPrivs"), status_field(zone, "Seccomp", "1")) == ("1", "2")


def test_the_console_is_shown_as_text_and_the_workloads_output_as_it_is(lab, privileged):
    assert privileged.sh(r"printf '\033[2J\233\n' | tee /dev/hvc0 | head -c4") == "\x1b[2J"
    lab.wait_for(r"alcove logs --console privileged | grep -qF '\u001b[2J\u009b'")


def test_each_boot_puts_the_kernel_somewhere_else(lab, plain, privileged):
    def start_of_kernel(zone):
        return int(zone.sh("grep -m1 ' _stext$' /proc/kallsyms").split()[0], 16)

    assert start_of_kernel(plain) == 0
    in_template = start_of_kernel(privileged)
    assert in_template > LINKED_KERNEL_ADDRESS
    # Two boots choose the same place about once in 500.
    for _ in range(4):
        with zones.started(lab, "moved", "--cold", "--privileged", "-m", "64m") as zone:
            if start_of_kernel(zone) != in_template:
                return
    pytest.fail(f"the kernel is always at {in_template:#x}")


def test_read_only_root_tmpfs_sysctl_and_pids_limit(tuned):
    assert b"Read-only" in tuned.exec("touch", "/tmp/file").stderr
    assert size_of(tuned, "/scratch") == MIB
    assert tuned.sh("echo 'echo ran' >/scratch/s; chmod +x /scratch/s; /scratch/s") == "ran"
    limits = tuned.sh("cat /proc/sys/net/core/somaxconn /sys/fs/cgroup/pids.max")
    assert limits.split() == ["77", "40"]


def test_privileged_runs_a_nested_container_on_a_bridge_behind_nftables(privileged):
    lines = privileged.sh(NESTED_CONTAINER).splitlines()
    assert lines == ["nested pid 1", "/nest/upper/files/written", "packets 1"]


def test_privileged_has_fuse_and_io_uring(privileged):
    assert privileged.sh("mkdir /fuse; zone-probe fuse /fuse") == "4242"
    assert privileged.sh("zone-probe io_uring through-a-ring") == "through-a-ring"


def test_privileged_has_its_cgroups_ready_for_a_nested_engine(privileged):
    assert privileged.sh("cat /proc/1/cgroup /proc/self/cgroup").split() == ["0::/init"] * 2
    assert privileged.sh("cd /sys/fs/cgroup; mkdir nested; cat nested/cgroup.controllers"
                         ) == "cpuset cpu io memory pids"


def test_privileged_has_room_for_an_engines_overlays_that_lasts(lab):
    with zones.started(lab, "nesting", "--privileged", "-m", "128m") as zone:
        zone.sh("cd /var/lib/docker; mkdir upper work root; "
                "mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work nested root; "
                "echo kept >root/file")
        lab.sh("alcove kill nesting; alcove cp nesting:/var/lib/docker/upper/file /tmp/nested")
        assert lab.sh("cat /tmp/nested; rm /tmp/nested") == "kept"


def test_exec_follows_a_main_process_that_changes_its_cgroup(privileged):
    privileged.sh("cd /sys/fs/cgroup; mkdir leaf; echo 1 >leaf/cgroup.procs")
    assert privileged.sh("cat /proc/self/cgroup") == "0::/leaf"
