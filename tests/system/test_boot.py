"""The hypervisor on other firmware and other CPUs."""
import json
import re

import pytest

import zones
from test_guests import PASSES, command


def test_uefi_with_sibling_threads_parked(new_lab):
    lab = new_lab("--firmware", "uefi", "--cpus", "4", "--emulator-args=-smp 4,threads=2")
    assert "started by UEFI" in lab.log() and "CPUs: 2 for dom0, 2 parked" in lab.log()
    assert lab.sh("cat /sys/devices/system/cpu/possible") == "0-1"
    assert lab.sh(command("two_cpus")) == PASSES
    assert lab.sh("alcove run --rm busybox echo hello") == "hello"


@pytest.mark.parametrize("flags, message", [
    (["--cpu-model", "max,la57=off,svm=off"], "this CPU offers neither AMD-V nor VT-x"),
    (["--cpu-model", "max,la57=off,npt=off"], "this CPU has AMD-V but lacks nested paging (NPT)"),
    (["--cpu", "intel", "--cpu-model", "core2_penryn_t9600"],
     "this CPU has VT-x but lacks extended page tables (EPT)"),
    (["--hypervisor-args", "dom0_mem=64G"], "dom0's 65536 MiB leave too little"),
])
def test_a_host_that_cannot_run_says_why(new_lab, flags, message):
    result = new_lab(boot=False).cli("up", *flags)
    assert result.code != 0
    assert f"alcove: stopped: {message}" in result.stderr.decode()


@pytest.mark.slow
def test_five_level_paging_and_a_dom0_that_shuns_sibling_threads(new_lab):
    lab = new_lab("--cpu-model", "max", "--cpus", "4", "--emulator-args=-smp 4,threads=2",
                  "--hypervisor-args", "smt=on", "--kernel-args", "nosmt")
    assert "la57" in lab.sh("cat /proc/cpuinfo").split()
    assert "CPUs: 2 for dom0, 2 parked" in lab.log()
    assert lab.sh("alcove run --rm busybox echo hello") == "hello"


def test_a_report_describes_the_host_and_names_no_zone(lab):
    with zones.started(lab, "private-name"):
        said = lab.sh("cd /tmp; alcove host check --report 2>&1")
    name = re.search(r"wrote (\S+)", said)[1]
    text = lab.sh(f"cat /tmp/{name}; rm /tmp/{name}")
    report = json.loads(text)
    assert report["files"]["/proc/sys/kernel/osrelease"].strip() == lab.sh("uname -r")
    assert "hypervisor ABI" in report["log"]["text"] and "private-name" not in text
    assert "iommu" in [finding["check"] for finding in report["findings"]]


def test_a_zones_time_is_counted_as_a_guests(lab):
    guest_ticks = "awk '/^cpu / {print $10}' /proc/stat"
    with zones.started(lab, "spinning", command=["sh", "-c", "while :; do :; done"]):
        lab.wait_for(f"[ $({guest_ticks}) -gt {lab.sh(guest_ticks)} ]")


def test_intel_runs_an_image(intel_lab):
    assert json.loads(intel_lab.sh("alcove host info --json"))["backend"] == "vmx"
    release = intel_lab.sh("alcove run --rm -m 128m busybox uname -r")
    assert release.startswith("6.12") and release != intel_lab.sh("uname -r")


@pytest.mark.slow
def test_intel_runs_two_vcpus_on_two_cpus(intel_lab):
    assert intel_lab.sh("nproc") == "2"
    on_each = "for cpu in 0 1; do taskset -c $cpu cut -d' ' -f39 /proc/self/stat; done"
    ran_on = intel_lab.check("alcove", "run", "--rm", "--cpus", "2", "-m", "128m", "busybox",
                             "sh", "-c", on_each)
    assert ran_on.text.split() == ["0", "1"]
