"""The tiny guests of tests/guests. Each must end the same way on both vendors."""
import json
from pathlib import Path

import pytest

from agent_checks import read_until, running

GUESTS = "/usr/lib/alcove/guests"
PASSES = "exit 0"
SOURCE = Path(__file__).parents[1] / "guests"
ENDINGS = {guest["name"]: guest["ending"]
           for guest in json.loads((SOURCE / "guests.json").read_text())}
MISBEHAVING = {name: ending for name, ending in ENDINGS.items() if ending != PASSES}


def command(name):
    return f"{GUESTS}/run-guest {GUESTS}/{name}.bin"


def test_the_table_has_every_guest():
    assert {source.stem for source in SOURCE.glob("*.c")} == {*ENDINGS, "neighbour"}


class OnEitherVendor:
    @pytest.fixture(scope="class")
    def neighbour(self, host):
        with running(host, *command("neighbour").split()) as process:
            assert read_until(process, b"\n") == b"intact\n"
            yield process
            process.stdin.close()
            assert read_until(process, b"\n").decode().strip() == PASSES

    @pytest.mark.parametrize("name", [
        pytest.param(name, marks=[pytest.mark.slow] * name.startswith("every_"))
        for name in ENDINGS])
    def test_guest(self, host, neighbour, name):
        assert host.sh(command(name)) == ENDINGS[name]
        neighbour.stdin.write(b"\n")
        assert read_until(neighbour, b"\n") == b"intact\n"

    def test_two_zones_on_one_cpu_keep_their_registers(self, host):
        pinned = f"taskset -c 0 {command('registers')}"
        assert host.sh(f"{pinned} & {pinned}; wait $!").split("\n") == [PASSES] * 2

    def test_the_next_zone_finds_no_leftovers(self, host):
        assert host.sh(f"{command('memory')}; {command('memory')}").split("\n") == [PASSES] * 2

    def test_a_neighbour_runs_on_beside_misbehaving_guests(self, host):
        others = "; ".join(command(name) for name in MISBEHAVING)
        endings = host.sh(f"taskset -pc 0 $$ >/dev/null; ({others}) & {command('memory')}; wait $!")
        assert sorted(endings.split("\n")) == sorted([PASSES, *MISBEHAVING.values()])

    def test_malformed_requests_are_refused_and_leave_nothing(self, host):
        assert host.sh(f"{GUESTS}/bad-requests") == PASSES

    def test_the_log_says_why_a_zone_was_stopped(self, host):
        host.sh(command("wild_read"))
        last_line = host.sh("alcove host log").split("\n")[-1]
        assert "stopped: bad address" in last_line and "address 140000000" in last_line

    def test_nmis_reach_dom0_while_zones_run(self, host):
        if host.sh("nproc") == "1":
            pytest.skip("it takes a second CPU to send them, which make test-full has")
        count = "awk '/NMI:/ { for (i = 2; i <= NF; i++) n += $i; print n }' /proc/interrupts"
        before = int(host.sh(count))
        ending = host.sh(f"""
            {command('registers')} &
            for i in 1 2 3 4 5; do
                taskset -c 0 sh -c 'echo l > /proc/sysrq-trigger'
            done
            wait $!""")
        assert ending == PASSES
        assert int(host.sh(count)) > before


class TestSharedLab(OnEitherVendor):
    @pytest.fixture(scope="class")
    def host(self, lab):
        return lab


class TestIntel(OnEitherVendor):
    @pytest.fixture(scope="class")
    def host(self, intel_lab):
        return intel_lab
