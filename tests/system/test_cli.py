"""What the CLI does without an agent: help, mistakes and completion. These need no lab."""
import contextlib
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

STEERING = "\x1b\x7f\u009b\u202e"
COMPLETION = Path(__file__).parents[2] / "dom0-agent/packaging/alcove.bash"


@pytest.fixture
def shell(build, tmp_path):
    environment = {"PATH": f"{build}/bin:/usr/bin:/bin", "ALCOVE_SOCKET": f"{tmp_path}/none"}
    return lambda script: subprocess.run(["bash", "-c", script], env=environment, text=True,
                                         stdin=subprocess.DEVNULL, capture_output=True, timeout=60)


def test_every_verb_has_help_with_an_example(shell):
    verbs = re.findall(r"^  ([a-z]+(?: [a-z]+)?)   ", shell("alcove --help").stdout, re.MULTILINE)
    assert {"run", "cp", "image prune", "host log", "version"} <= set(verbs)
    for verb in verbs:
        result = shell(f"alcove {verb} --help")
        assert result.returncode == 0
        assert f"alcove {verb}" in result.stdout.partition("Examples:")[2]


@pytest.mark.parametrize("arguments, cause", [
    ("", "Usage:"), ("image", "image load"), ("strat web", "did you mean 'start'?"),
    ("run", "needs IMAGE"), ("exec web", "needs ZONE COMMAND"), ("ps web", "did not expect 'web'"),
    ("ps --jsn", "did you mean --json?"), ("run -it busybox", "not a TTY"),
    ("run --detach-keys alt-x busybox", "--detach-keys"),
    ("run busybox", "is alcove-agent running"),
    ("run -v data busybox", "is not VOLUME:/PATH"), ("run -v a:/b:x busybox", "'x' is not one"),
    ("create --mount s busybox", "column 1: 's' is not one of"),
    ("run --gpus all busybox", "--gpus is not supported: no device"),
    ("build .", "into 'alcove load'"), ("container rename a b", "'alcove fork --name'")])
def test_refusals_exit_125_and_name_the_cause(shell, arguments, cause):
    result = shell(f"alcove {arguments}")
    assert (result.returncode, result.stdout) == (125, "")
    assert cause in result.stderr


@contextlib.contextmanager
def agent_that_says(path, *lines):
    def answer():
        with listener.accept()[0] as client, client.makefile("rb") as requests:
            requests.readline()
            client.sendall("".join(json.dumps(line) + "\n" for line in lines).encode())

    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.bind(str(path))
        listener.listen()
        listener.settimeout(60)
        answered = pool.submit(answer)
        yield
        answered.result()


@pytest.mark.parametrize("arguments, lines", [
    ("ps", [{"result": {"zones": [{"name": "a", "command": [STEERING]}]}}]),
    ("ps --json", [{"result": {"zones": [{"labels": {STEERING: ""}}]}}]),
    ("inspect a", [{"result": {"image": STEERING}}]),
    ("image ls", [{"result": {"images": [{"name": STEERING}]}}]),
    ("image pull a", [{"progress": {"step": STEERING}}, {"result": {}}]),
    ("image pull a", [{"result": {"images": [{"name": STEERING}]}}]),
    ("image pull a", [{"error": {"message": STEERING}}]),
    ("volume ls -q", [{"result": {"volumes": [{"name": STEERING}]}}]),
    ("events", [{"result": {}}, {"name": STEERING}]),
    ("events --json", [{"result": {}}, {"name": STEERING}])])
def test_text_from_elsewhere_cannot_steer_the_terminal(shell, tmp_path, arguments, lines):
    with agent_that_says(tmp_path / "none", *lines):
        shown = shell(f"alcove {arguments} 2>&1").stdout
    assert r"\u001b\u007f\u009b\u202e" in shown and shown.isascii() and "\x1b" not in shown


def test_the_runtime_shows_an_engines_text_as_text(shell, tmp_path):
    result = shell(f"alcove-oci --root {tmp_path} '{STEERING}'")
    assert result.returncode == 1 and r"\u001b\u007f\u009b\u202e" in result.stderr


def test_output_that_cannot_be_written_is_a_failure(shell):
    result = shell("alcove --help >/dev/full")
    assert result.returncode == 1
    assert "cannot write" in result.stderr


@pytest.mark.parametrize("words, candidates", [
    ("st", "start stop stats"), ("im", "image"), ("image l", "load ls"),
    ("run --en", "--env --env-file --entrypoint"), ("image ls --j", "--json"),
    ("rm -f w", "web worker"), ("stop w", "web"), ("exec -u root w", "web"), ("exec web w", ""),
    ("run --name b", ""), ("run -m 1g -e A = 1 b", "busybox")])
def test_completion(shell, words, candidates):
    result = shell(f"""
        alcove() {{
            case "$*" in
            ps) printf 'ID NAME\\n1 web\\n' ;;
            "ps -a") printf 'ID NAME\\n1 web\\n2 worker\\n' ;;
            "image ls") printf 'NAME\\nbusybox\\n' ;;
            *) command alcove "$@" ;;
            esac
        }}
        . {COMPLETION}
        COMP_WORDS=(alcove {words})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _alcove
        echo "${{COMPREPLY[*]}}"
    """)
    assert (result.stdout.strip(), result.stderr) == (candidates, "")
