"""Debian's dockerd in a zone, by the recipe in docs/zone.md, and bubblewrap."""
import re
from pathlib import Path

import pytest

import large_images
import zones
from alcove_lab import images
from large_images import PATIENCE

pytestmark = pytest.mark.slow

MANUAL = Path(__file__).parents[2] / "docs/zone.md"
FOLDER = "/var/tmp/nested-docker"
KEY = "key-0123456789abcdef"
DOCKERFILE = b"""FROM scratch
ADD *.tar /
RUN curl -fsS https://a.test/ >/page
CMD cat /page
"""


@pytest.fixture(scope="module")
def image(lab, build):
    archive = images.debian_with("docker.io", "busybox-static", "ca-certificates", "curl",
                                 "bubblewrap")
    with large_images.loaded(lab, build, archive, "my-docker") as name:
        yield name


@pytest.fixture(scope="module")
def builder(lab, internet, image):
    """The zone that the recipe leaves. Each of its commands must print what the manual shows."""
    [recipe] = re.findall(r"```console\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    lab.sh(f"mkdir -p {FOLDER}/project; echo {KEY} | alcove secret set API_KEY --host a.test")
    lab.write(f"{FOLDER}/project/Dockerfile", DOCKERFILE)
    lab.write(f"{FOLDER}/project/busybox.tar", images.busybox_layer())
    lab.write(f"{FOLDER}/project/curl.tar", images.programs_layer(Path("/usr/bin/curl")))
    try:
        with zones.named(lab, "builder") as zone:
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", recipe, re.MULTILINE):
                output = lab.sh(f"cd {FOLDER}; {command}", timeout=PATIENCE)
                assert re.fullmatch(re.escape(shown.strip()).replace(r"\.\.\.", ".*"), output)
            yield zone
    finally:
        lab.sh(f"rm -r {FOLDER}; alcove secret rm -f API_KEY")


def docker(zone, script):
    result = zone.exec("sh", "-ec", script, timeout=PATIENCE)
    assert result.code == 0, result.stderr.decode()
    return result.text


def test_a_container_and_its_execs_use_the_zones_secret_within_limits(builder, internet):
    call = """sh -c 'curl -fsSo /dev/null -H "Authorization: Bearer $API_KEY" https://a.test/api'"""
    limits = "-m 64m --cpuset-cpus 0 --device-write-bps /dev/vdb:1mb"
    docker(builder, f"docker run -d --name limited -e API_KEY {limits} app sleep 100000")
    internet.requests()
    docker(builder, f"docker exec limited {call}")
    assert [each["headers"]["authorization"] for each in internet.requests()] == [f"Bearer {KEY}"]
    shown = docker(builder, "docker exec -w /sys/fs/cgroup limited "
                            "cat memory.max cpuset.cpus io.max").split()
    assert shown[:2] == [str(64 << 20), "0"] and f"wbps={1 << 20}" in shown


def test_a_built_image_keeps_nothing_of_the_zones_ca(builder):
    assert "alcove" not in docker(builder, """docker image inspect app
        find /var/lib/docker/overlay2/*/diff""")


def test_buildkit_trusts_the_ca_too(builder):
    assert docker(builder, """printf 'FROM app\\nRUN curl -fsS https://a.test/ >>/page' |
                                  DOCKER_BUILDKIT=1 docker build -q -t other - >/dev/null
                              docker run --rm other""") == "hello\nhello"


def test_bubblewrap_needs_only_the_filter_lifted(lab, image):
    with zones.started(lab, "wrapped", "--security-opt", "seccomp=unconfined", "-u", "1000",
                       image=image) as zone:
        wrapped = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /mnt"
        assert zone.sh(f"touch /tmp/a; {wrapped} sh -ec 'touch /mnt/a; echo $$'") == "2"
        assert b"Read-only" in zone.exec(*wrapped.split(), "touch", "/tmp/a").stderr
