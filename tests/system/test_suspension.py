"""Suspended zones, and real programs that carry on in forks and after a reboot."""
import pytest

import zones
from agent_checks import FOOTPRINT, ask, assert_refused, await_status, leaving_nothing, running
from alcove_lab import images
from copies import TREE, forked, host_tree, keeper, mark, marks, restored, snapshot, tell

RESTART_AGENT = "alcove-lab-agent kill; alcove-lab-agent start"
SERVE = ["sh", "-c", "echo inside >/tmp/index.html; exec httpd -f -h /tmp"]
SOURCES = 60
# Redis, a REPL that reads from a pipe, and a build whose last step waits for /go.
WORK = f"""
redis-server --save '' --enable-debug-command yes --daemonize yes
mkfifo /repl; python3 -iu 0<>/repl >/said 2>/dev/null &
mkdir /build; cd /build
for n in $(seq {SOURCES}); do echo "int f$n(void) {{ return $n; }}" >f$n.c; done
echo "#include <stdio.h>
int main(void) {{ printf(\\"%d\\", 0 $(seq -f '+ f%g()' -s ' ' {SOURCES})); }}" >main.c
printf 'CFLAGS = -w\\nmain: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n' >Makefile
until [ -e /go ]; do sleep 0.1; done; make -j2 >/log 2>&1; touch /built; wait
"""


def test_a_suspended_zone_has_no_process_and_no_page_and_goes_on_later(lab):
    held = FOOTPRINT.split("alcove ps")[0] + "pgrep -c 'alcove-(vmm|share|gateway)' || true"
    with leaving_nothing(lab), host_tree(lab) as mounts:
        before = lab.sh(held)
        with keeper(lab, "sleeper", *mounts, "-v", "/data", "--allow", "a.test") as zone:
            zone.sh("cat /shared/one /src/one; echo kept >/data/file; echo mine >/src/two")
            lab.check("alcove", "suspend", "sleeper")
            assert zone.inspect()["state"] == "suspended" and lab.sh(held) == before
            assert_refused(zone.exec("true"), 125, "suspended")
            assert_refused(lab.run("alcove", "commit", "sleeper", "asleep"), 1, "suspended")
            lab.sh(f"cd {TREE}; echo new | tee shared/one reviewed/one; alcove resume sleeper")
            assert marks(zone) == {"first"}
            assert zone.sh("cat /shared/one /src/* /data/file") == "new\nnew\nmine\nkept"
            lab.sh("alcove suspend sleeper; alcove rm -fv sleeper")


def test_it_outlasts_the_agent_and_can_be_stopped_with_nothing_lost(lab):
    with keeper(lab, "sleeper") as zone:
        mark(zone, "second")
        lab.sh(f"alcove suspend sleeper; {RESTART_AGENT}")
        assert [each["state"] for each in ask(lab, "ps", "-a", "--json")] == ["suspended"]
        lab.check("alcove", "stop", "sleeper")
        assert zone.ending() == (0, "exited")
        lab.check("alcove", "start", "sleeper")
        assert zone.sh("cat /cached") == "second"


def test_a_damaged_state_is_refused_and_kept(lab):
    with keeper(lab, "sleeper") as zone:
        state = f"/var/lib/alcove/zones/{zone.inspect()['id']}/suspended"
        lab.sh(f"alcove suspend sleeper; cp {state} /tmp/state; truncate -s -9 {state}")
        assert_refused(lab.run("alcove", "resume", "sleeper"), 1, "it is cut short")
        assert zone.inspect()["state"] == "suspended"
        lab.sh(f"cat /tmp/state >{state}; rm /tmp/state; alcove resume sleeper")
        assert marks(zone) == {"first"}


@pytest.mark.parametrize("verb", ["suspend steady", "fork -n 2 steady",
                                  "snapshot create steady half"])
def test_an_agent_that_dies_while_it_holds_a_zone_leaves_it_running_or_resumable(lab, verb):
    with leaving_nothing(lab, same_agent=False), keeper(lab, "steady") as zone:
        vmm = zone.inspect()["vmm_pid"]
        lab.sh(f"kill -STOP {vmm}")
        with running(lab, "alcove", *verb.split()):
            lab.wait_for(f"[ -e /var/lib/alcove/zones/{zone.inspect()['id']}/image* ]")
            lab.sh(f"alcove-lab-agent kill; kill -CONT {vmm}; alcove-lab-agent start")
        lab.run("alcove", "resume", "steady")
        assert marks(zone) == {"first"}
        assert lab.sh("alcove ps -aq | wc -l; ls -A /var/lib/alcove/snapshots || true") == "1"


def test_an_idle_zone_is_suspended_and_whatever_wakes_it_is_served(lab):
    with zones.started(lab, "dozing", "--idle-suspend", "1s", "-p", "8080:80",
                       command=SERVE) as zone:
        for request in ["curl -s http://127.0.0.1:8080/", "alcove exec dozing cat /tmp/index.html",
                        "alcove cp dozing:/tmp/index.html /tmp/page; cat /tmp/page; rm /tmp/page",
                        f"{RESTART_AGENT} >&2; curl -s http://127.0.0.1:8080/"]:
            await_status(zone, state="suspended")
            assert lab.sh(request) == "inside"
        assert zone.sh("sleep 4; echo undisturbed") == "undisturbed"
        await_status(zone, state="suspended")
    assert lab.sh("ss -Hltn sport 8080") == ""


def test_a_zone_with_rm_is_kept_while_it_is_suspended(lab):
    with keeper(lab, "fleeting", "--rm") as zone:
        lab.sh("alcove suspend fleeting; alcove resume fleeting")
        assert tell(zone, "get") == "first"
        lab.check("alcove", "stop", "fleeting")
        lab.wait_for("! alcove inspect fleeting")


def assert_carries_on(zone, digest, number):
    assert zone.sh("redis-cli debug digest") == digest
    zone.sh(f"echo 'print(next(numbers) + {number})' >/repl; "
            "until [ -s /said ]; do sleep 0.1; done")
    zone.lab.wait_for(f"alcove exec {zone.name} test -e /built", timeout=900)
    assert zone.sh("cat /said; /build/main") == f"{41 + number}\n{sum(range(SOURCES + 1))}"


@pytest.mark.slow
def test_redis_a_repl_and_a_build_carry_on_in_forks_and_after_a_reboot(new_lab):
    lab = new_lab()
    tools = images.debian_with("gcc", "libc6-dev", "make", "python3", "redis-server")
    lab.put(tools, "/var/tmp/tools.tar")
    lab.check("alcove", "image", "load", "-t", "tools", "/var/tmp/tools.tar", timeout=900)
    with zones.started(lab, "worker", "-m", "1g", "--cpus", "2", image="tools",
                       command=["sh", "-c", WORK]) as zone:
        zone.sh("until [ -e /build/Makefile ] && redis-cli ping; do sleep 0.1; done; "
                "redis-cli debug populate 10240 key 10240; "
                "echo 'numbers = iter(range(41, 99))' >/repl")
        digest = zone.sh("redis-cli debug digest")
        zone.sh("touch /go; until [ -e /build/f1.o ]; do sleep 0.1; done")
        with snapshot(zone, "busy"), forked(zone, "branch") as branch:
            lab.check("alcove", "suspend", "worker", timeout=600)
            branch.sh("test ! -e /built")
            assert_carries_on(branch, digest, 1)
            lab.reboot("--hard")
            lab.check("alcove", "resume", "worker", timeout=600)
            assert_carries_on(zone, digest, 2)
            with restored(lab, "busy", "again") as again:
                assert_carries_on(again, digest, 3)
