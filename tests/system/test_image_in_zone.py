"""Images as a zone sees them, and pulls through the CLI from a registry in dom0."""
import base64
import contextlib
import json
import subprocess
import tarfile
from pathlib import Path

import pytest

from agent_checks import READ_TIMEOUT, assert_refused, read_until, running
from alcove_lab import images
from imaging import registry
from imaging.making import CAP_NET_RAW, archive, file, hard_link, layout, pack, tar, xattrs
from zones import started

FOLDER = "/var/tmp/registry"
NO_ACCOUNTS = tar(file(".wh.etc"))


@contextlib.contextmanager
def loaded(lab, layer, **config):
    """Busybox and that layer, as "made"."""
    data = archive([images.busybox_layer(), layer], "made", compression="gzip", **config)
    lab.check("alcove", "image", "load", stdin=data)
    try:
        yield
    finally:
        lab.check("alcove", "image", "rm", "made")


def with_libraries(path):
    """A program of the build machine's, with its libraries."""
    libraries = [word for word in subprocess.check_output(["ldd", path], text=True).split()
                 if word.startswith("/")]
    return [file(name, Path(name).read_bytes(), mode=0o755) for name in (path, *libraries)]


def test_a_zone_sees_the_images_files_and_settings(lab):
    values = {"security.capability": CAP_NET_RAW, "user.empty": b"", "user.text": b"hi"}
    layer = tar(*with_libraries("/usr/bin/getfattr"),
                file("ping", pax_headers=xattrs(values)), hard_link("ping2", "ping"),
                file("holes", bytes(200_000) + b"end"),
                file("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
                *(file(f"many/{number:04}-{'x' * 40}") for number in range(2000)),
                file("etc/passwd", b"app:x:1000:1001::/srv:/bin/sh\n"),
                file("etc/group", b"app:x:1001:\nextra:x:50:other,app\n"))
    report = 'echo "$(id -u) $(id -G) $HOME $PWD $A $B"'
    config = {"User": "app", "WorkingDir": "/many", "Env": [images.SEARCH_PATH, "A=1", "B=2"]}
    command = ["sh", "-c", f"{report}; trap exit TERM; sleep 1000000 & wait"]
    with loaded(lab, layer, **config), started(lab, "seen", "-e", "B=3", image="made",
                                               command=command) as zone:
        assert zone.sh(report) == "1000 1001 50 /srv /many 1 3"
        lab.wait_for("alcove logs seen | grep -qx '1000 1001 50 /srv /many 1 3'")
        seen = zone.sh("cd /; /usr/bin/getfattr -d -m - -e hex ping").split("\n")[1:4]
        assert sorted(seen) == [f"{key}=0x{value.hex()}" for key, value in values.items()]
        assert zone.sh("stat -c '%h %t:%T' /ping /null; tr -d '\\0' </holes; echo; ls | wc -l; "
                       "ls 1999-*") == f"2 0:0\n1 1:3\nend\n2000\n1999-{'x' * 40}"


def test_an_images_user_needs_no_accounts_but_a_name_does(lab):
    with loaded(lab, NO_ACCOUNTS, User="1234:5678"):
        assert lab.sh("alcove run --rm made sh -c 'id -u; id -G'") == "1234\n5678"
    with loaded(lab, tar(), User="nosuch"):
        assert_refused(lab.run("alcove", "run", "--rm", "made", "id"), 125, "nosuch")


@pytest.fixture
def served(lab):
    """The name of a private image, and the process whose output is its registry's requests."""
    files = {**layout([images.busybox_layer(), tar(file("hello", b"hi\n"))], compression="gzip"),
             "registry.py": Path(registry.__file__).read_bytes()}
    lab.sh(f"mkdir -p {FOLDER}/home; tar -xC {FOLDER}", stdin=pack(files))
    with running(lab, "python3", f"{FOLDER}/registry.py", FOLDER, "ada:secret") as server:
        name = "127.0.0.1:" + read_until(server, b"\n").decode().strip() + "/app"
        yield name, server
    lab.sh(f"alcove image rm {name} || true; rm -r {FOLDER}")


def at_home(lab, script, **options):
    return lab.run("env", f"HOME={FOLDER}/home", "bash", "-euo", "pipefail", "-c", script,
                   **options)


def test_login_pull_and_logout(lab, served):
    name, _ = served
    host = name.partition("/")[0]
    login = f"alcove login -u ada --password-stdin {host}"
    assert_refused(at_home(lab, f"alcove run --rm {name} true"), 125, f"alcove login {host}")
    assert_refused(at_home(lab, login, stdin=b"wrong\n"), 1, "401")
    result = at_home(lab, f"{login}; alcove pull {name}; alcove logout {host}", stdin=b"secret\r\n")
    assert result.text.startswith(f"Logged in to {host}\nPulled {name}:latest"), result.stderr
    assert result.stderr.count(b": downloaded (") == 2 and b"\x1b" not in result.stderr
    assert_refused(at_home(lab, f"alcove pull {name}"), 1, "sign in")


def test_twenty_runs_of_a_missing_image_pull_it_once(lab, served):
    name, server = served
    auths = {name.partition("/")[0]: {"auth": base64.b64encode(b"ada:secret").decode()}}
    lab.sh(f"mkdir {FOLDER}/home/.docker; cat >{FOLDER}/home/.docker/config.json",
           stdin=json.dumps({"auths": auths}).encode())
    result = at_home(lab, f"seq 20 | xargs -P20 -I{{}} alcove run --rm {name} cat /hello",
                     timeout=600)
    assert (result.code, result.stdout) == (0, b"hi\n" * 20), result.stderr
    requests = server.communicate(timeout=READ_TIMEOUT)[0]
    assert (requests.count(b"/manifests/"), requests.count(b"/blobs/")) == (1, 3)


def test_an_interrupt_ends_a_run_that_is_still_pulling(lab, served):
    name, _ = served
    helper = f"{FOLDER}/home/docker-credential-stuck"
    lab.write(helper, b"#!/bin/sh\necho asked >&2; exec sleep 1000\n", 0o755)
    lab.write(f"{FOLDER}/home/config.json", b'{"credsStore": "stuck"}')
    with running(lab, "env", f"DOCKER_CONFIG={FOLDER}/home", f"PATH={FOLDER}/home:/usr/bin",
                 "alcove", "run", "--rm", name, "true", terminal=True) as run:
        read_until(run, b"asked")
        run.stdin.write(b"\x03")
        assert run.wait(READ_TIMEOUT) == 130
    lab.wait_for("! pgrep -x alcove-image")
