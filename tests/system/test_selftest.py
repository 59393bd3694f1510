"""alcove host selftest, on a sound host and on ones that only seem to be."""
import json
import signal

import pytest

import zones
from agent_checks import assert_refused, leaving_nothing, read_until, running
from copies import keeper, marks
from test_guests import ENDINGS, GUESTS

PREFIX = "/var/tmp/selftest"
FOLDER = f"{PREFIX}/lib/alcove/guests"
SELFTEST = [f"{PREFIX}/bin/alcove", "host", "selftest"]
BEFORE = ["driver", "agent", "room", "first_guest"]
AFTER = ["neighbour", "image_load", "zone_boot", "zone_start", "image_remove"]
JUMP_TO_ITSELF = b"\xeb\xfe"


@pytest.fixture
def copy(lab):
    """A lab with an installation that a test may spoil, and whose one guest is "spin"."""
    lab.sh(f"""mkdir -p {PREFIX}/bin {FOLDER}; cp /usr/bin/alcove {PREFIX}/bin
        cp -r {GUESTS}/. {FOLDER}""")
    list_guests(lab, "spin")
    images = lab.sh("alcove image ls -q")
    with leaving_nothing(lab, same_agent=False):
        yield lab
        lab.check("rm", "-r", PREFIX)
    assert lab.sh("alcove image ls -q") == images


def list_guests(lab, *names):
    table = [{"name": name, "ending": ENDINGS[name], "shows": "It holds"} for name in names]
    lab.write(f"{FOLDER}/guests.json", json.dumps(table).encode())


def failures(result):
    assert result.code == 1
    return {each["check"]: each["message"] for each in json.loads(result.stdout)
            if each["result"] != "ok"}


def checks(result):
    return [each["check"] for each in json.loads(result.stdout)]


def test_a_sound_host_passes_beside_a_zone_and_keeps_nothing(lab):
    footprint = "alcove image ls -q; alcove host info --json | jq .templates"
    with leaving_nothing(lab), keeper(lab, "bystander") as bystander:
        before = lab.sh(footprint)
        result = lab.run("alcove", "host", "selftest", "--timeout=15m", timeout=900)
        *lines, _, summary = result.text.split("\n")
        assert [line.split()[:2] for line in lines] == [
            [check, "ok"] for check in [*BEFORE, *ENDINGS, *AFTER]], result.text
        assert (result.code, summary) == (0, f"Passed: all {len(lines)} checks.")
        assert lab.sh(footprint) == before
        assert marks(bystander) == {"first"}


def test_each_guest_that_ends_wrongly_fails_and_the_rest_go_on(copy):
    list_guests(copy, "clock", "cpuid", "wild_read", "spin")
    copy.sh(f"cd {FOLDER}; cp triple_fault.bin clock.bin; rm cpuid.bin; cp msrs.bin wild_read.bin")
    result = copy.run(*SELFTEST, "--json")
    assert checks(result) == [*BEFORE, "clock", "cpuid", "wild_read", "spin", *AFTER]
    assert failures(result) == {
        "clock": "expected 'exit 0', but got 'triple fault'",
        "cpuid": f"it exited with 125: run-guest: {FOLDER}/cpuid.bin: No such file or directory",
        "wild_read": f"expected '{ENDINGS['wild_read']}', but got 'exit 0'",
    }


def test_a_guest_that_hangs_is_ended_and_fails(copy):
    copy.write(f"{FOLDER}/spin.bin", JUMP_TO_ITSELF)
    result = copy.run(*SELFTEST, "--timeout=10s")
    assert result.code == 1 and "\nFailed: " in result.text
    assert "\nspin           failure   it did not end within 10 s\n" in result.text


def test_a_zone_that_hangs_is_removed_and_fails(copy):
    with zones.named(copy, "sleeper"):
        copy.sh(f"""alcove create --name sleeper busybox sleep 1000000
            alcove commit sleeper sleeper; alcove rm sleeper
            alcove image save sleeper >{FOLDER}/image.tar; alcove image rm sleeper""")
    found = failures(copy.run(*SELFTEST, "--json", "--timeout=10s"))
    assert found == dict.fromkeys(["zone_boot", "zone_start"], "it did not end within 10 s")


def test_a_second_run_is_refused_and_a_killed_one_leaves_no_guest(copy):
    copy.write(f"{FOLDER}/spin.bin", JUMP_TO_ITSELF)
    with running(copy, *SELFTEST) as first:
        read_until(first, b"\nspin ")
        assert failures(copy.run(*SELFTEST, "--json")) == {
            "driver": "another 'alcove host selftest' is running"}
        copy.sh(f"kill -KILL $(pgrep -xf '{' '.join(SELFTEST)}')")
    copy.wait_for("! pgrep -x run-guest")


def test_ctrl_c_waits_until_the_image_has_gone(copy):
    with running(copy, *SELFTEST) as process:
        read_until(process, b"\nzone_boot ")
        process.send_signal(signal.SIGINT)
        assert process.wait(900) == 128 + signal.SIGINT
        assert process.stdout.read().endswith(b"The zones and the image are gone\n")


def test_without_an_agent_the_guests_still_run(copy):
    result = copy.run("env", "ALCOVE_SOCKET=/run/no-agent", *SELFTEST, "--json")
    assert checks(result) == ["driver", "agent", "first_guest", "spin", "neighbour"]
    assert list(failures(result)) == ["agent"]


def test_no_guest_runs_while_memory_is_short(copy):
    agent = """if True:
        import json, socket
        with socket.create_server("/run/short.sock", family=socket.AF_UNIX) as server:
            print("ready", flush=True)
            stream = server.accept()[0].makefile("rw")
            stream.readline()
            info = {"pool_bytes": 1 << 30, "pool_free_bytes": 100 << 20}
            print(json.dumps({"result": info}), file=stream, flush=True)"""
    with running(copy, "python3", "-c", agent) as process:
        read_until(process, b"ready\n")
        result = copy.run("env", "ALCOVE_SOCKET=/run/short.sock", *SELFTEST, "--json")
    copy.check("rm", "/run/short.sock")
    assert checks(result) == ["driver", "agent", "room"]
    assert failures(result) == {
        "room": "only 100 MiB is free for zones, and the test needs 288 MiB"}


def test_what_it_lacks_is_named(copy):
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    assert "only root" in failures(copy.run(*as_nobody, *SELFTEST, "--json"))["driver"]
    assert_refused(copy.run(*SELFTEST, "--timeout=0"), 1, "more than 0")
    list_guests(copy)
    assert_refused(copy.run(*SELFTEST), 1, "lists no guests")
    copy.check("rm", f"{FOLDER}/guests.json")
    assert_refused(copy.run(*SELFTEST), 1, "needs the files of the package alcove")
