"""Alcove as a guest of Linux's KVM: this machine's if it offers nesting, or one in the emulator."""
import json

import pytest

from agent_checks import leaving_nothing
from copies import forked, keeper, mark, marks
from test_guests import ENDINGS

pytestmark = pytest.mark.slow


class TestTwoCpus:
    @pytest.fixture(scope="class")
    def nested(self, temporary_lab):
        with temporary_lab("--accel=kvm", "--cpus=2") as lab:
            assert "by the word of the hypervisor beneath" in lab.log()
            assert lab.sh("nproc") == "2"
            yield lab

    @pytest.mark.parametrize("options", [[], ["--cold", "--cpus=2"]])
    def test_a_container_has_a_kernel_of_its_own(self, nested, options):
        ran = nested.check("alcove", "run", "--rm", *options, "busybox", "uname", "-r")
        assert ran.text.endswith("-alcove")

    def test_a_fork_carries_on_and_lives_apart(self, nested):
        with (leaving_nothing(nested, same_agent=False),
              keeper(nested, "first", "--cpus=2") as first,
              forked(first, "second") as second):
            assert marks(second) == {"first"}
            mark(second, "second")
            assert (marks(first), marks(second)) == ({"first"}, {"second"})

    def test_the_hostile_guests_end_as_they_do_elsewhere(self, nested):
        result = nested.run("alcove", "host", "selftest", "--json", "--timeout=15m", timeout=600)
        findings = json.loads(result.stdout)
        assert [each for each in findings if each["result"] != "ok"] == []
        assert {each["check"] for each in findings} >= set(ENDINGS)


def test_a_zone_runs_with_one_cpu(new_lab):
    lab = new_lab("--accel=kvm", "--cpus=1", "--memory=2g")
    assert lab.sh("alcove run --rm busybox uname -r").endswith("-alcove")


def test_the_labs_commands_work_there(new_lab, tmp_path):
    (tmp_path / "from-host").write_text("shared")
    lab = new_lab("--accel=kvm", "--cpus=1", "--memory=2g", "--kernel-args=quiet",
                  f"--share={tmp_path}")
    assert lab.cli("put", tmp_path / "from-host", "/root/").code == 0
    first_boot = lab.cli("shell", stdin=b"cat /proc/sys/kernel/random/boot_id").text
    lab.reboot()
    assert len(first_boot) == 36 and lab.sh("cat /proc/sys/kernel/random/boot_id") != first_boot
    assert lab.sh("cat /root/from-host /share/from-host") == "sharedshared"
    assert "busybox" in lab.sh("alcove image ls")
    assert "alcove-lab: dom0 is ready" in lab.cli("log").text
    assert lab.cli("monitor", "info", "kvm").text == "kvm support: enabled"

    emulator = lab.state.running_instance()
    lab.down()
    assert not emulator.is_running()
    assert {path.suffix for path in lab.state.folder.rglob("*.*")} == {".log"}


def test_a_qemu_that_fails_there_fails_the_boot_at_once(new_lab):
    lab = new_lab(boot=False)
    result = lab.cli("up", "--accel=kvm", "--emulator-args=-no-such-option")
    assert result.code == 125 and b"-no-such-option: invalid option" in result.stderr
    assert not list(lab.state.folder.rglob("disk.img"))
