"""Debian's ctr and podman, with alcove-oci in place of runc."""
import itertools

import pytest

from agent_checks import read_until, running
from alcove_lab import engines
from alcove_lab.engines import IMAGE
from engines.bundles import IDLE

CTR_RUN = ["ctr", "run", "--runc-binary", "alcove-oci"]
SERVE = "mkdir /www; uname -r > /www/index.html; httpd -p 80 -h /www; " + IDLE
names = (f"e{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def ctr(engine_lab):
    engines.start_containerd(engine_lab)
    yield engine_lab
    engine_lab.sh("for id in $(ctr container ls -q); do "
                  "ctr task rm -f $id || true; ctr container rm $id; done")
    engines.stop_containerd(engine_lab)


@pytest.fixture(scope="module")
def podman(engine_lab):
    engines.prepare_podman(engine_lab)
    yield engine_lab
    engine_lab.check("podman", "rm", "-af", "-t0")


def converse(lab, *command):
    script = "echo on $(tty) $(stty size); read line; exit $line"
    sized = 'until [ "$(stty size)" = "24 80" ]; do usleep 20000; done 2>&-'
    with running(lab, "bash", "-c", 'stty rows 24 cols 80; exec "$@"', "-", *command,
                 "sh", "-c", f"{sized}; {script}", terminal=True) as process:
        assert b"on /dev/pts/" in read_until(process, b" 24 80")
        process.stdin.write(b"7\n")
        process.stdin.flush()
        assert process.wait(timeout=120) == 7


def test_ctr_runs_in_another_kernel(ctr):
    ctr.sh("mkdir -p /var/tmp/volume; echo given > /var/tmp/volume/in")
    volume = "type=bind,src=/var/tmp/volume,dst=/v,options=rbind"
    result = ctr.run(*CTR_RUN, "--rm", "--mount", volume, IMAGE, next(names),
                     "sh", "-c", "cat /v/in; uname -r > /v/out; exit 3")
    assert (result.code, result.text) == (3, "given")
    assert "alcove" in ctr.sh("cat /var/tmp/volume/out") != ctr.sh("uname -r")
    assert ctr.sh("alcove ps -aq") == ""


def test_ctr_terminal(ctr):
    converse(ctr, *CTR_RUN, "--rm", "-t", IMAGE, next(names))


def test_ctr_logs_exec_and_stop(ctr):
    name = next(names)
    ctr.check(*CTR_RUN, "-d", "--log-uri", f"file:///var/tmp/{name}.log", IMAGE, name,
              "sh", "-c", IDLE)
    ctr.wait_for(f"grep ready /var/tmp/{name}.log")
    assert "alcove" in ctr.sh(f"ctr task exec --exec-id a {name} uname -r")
    converse(ctr, "ctr", "task", "exec", "-t", "--exec-id", "b", name)
    ctr.check("ctr", "task", "kill", name)
    ctr.wait_for(f"ctr task ls | grep '{name} .*STOPPED'")
    ctr.sh(f"ctr task rm {name}; ctr container rm {name}; rm /var/tmp/{name}.log")


def test_ctr_port_on_the_cni_address(ctr):
    """ctr has no flag that publishes a port, and takes its network down when it exits."""
    name = next(names)
    script = "ip -o -4 address show eth0; cat /sys/class/net/eth0/mtu; " + SERVE
    with running(ctr, *CTR_RUN, "--rm", "--cni", IMAGE, name, "sh", "-c", script) as process:
        said = read_until(process, b"ready").decode().split()
        address = said[said.index("inet") + 1].removesuffix("/24")
        assert address.startswith("10.77.0.") and said[-2] == "1400"
        assert "alcove" in ctr.sh(f"curl -sS {address}")
        ctr.check("ctr", "task", "kill", name)
        assert process.wait(timeout=120) == 0


@pytest.mark.slow
def test_podman_terminal_and_exit_codes(podman):
    run = ["podman", "run", "--rm", "--network", "none"]
    converse(podman, *run, "-it", IMAGE)
    assert podman.run(*run, IMAGE, "nosuch").code == 127
    assert podman.run(*run, IMAGE, "/etc").code == 126


@pytest.mark.slow
def test_podman_with_a_volume_and_a_port(podman):
    podman.sh("mkdir -p /var/tmp/volume; echo given > /var/tmp/volume/in")
    podman.check("podman", "run", "-d", "--name", "web", "-p", "8080:80", "-v",
                 "/var/tmp/volume:/v:ro", IMAGE, "sh", "-c", SERVE)
    podman.wait_for("podman logs web | grep ready")
    assert "alcove" in podman.sh("curl -sS 127.0.0.1:8080") != podman.sh("uname -r")
    assert podman.sh("echo piped | podman exec -i web sh -c 'cat - /v/in; ! touch /v/new'") == (
        "piped\ngiven")
    converse(podman, "podman", "exec", "-it", "web")

    podman.sh("cd /var/tmp; podman cp volume/in web:/copied; podman cp web:/www/index.html out")
    assert podman.sh("podman exec web cat /copied; test ! -e /copied") == "given"
    assert "alcove" in podman.sh("cat /var/tmp/out")
    assert "A /www" in podman.sh("podman diff web")
    assert podman.sh("podman stats --no-stream --format '{{.Name}}' web") == "web"

    podman.check("podman", "stop", "web")
    assert podman.sh("podman inspect -f '{{.State.ExitCode}}' web; alcove ps -aq") == "0"
    podman.check("podman", "start", "web")
    podman.wait_for("curl -sf 127.0.0.1:8080")
    podman.check("podman", "rm", "-f", "web")
