"""One transcript of Docker's command lines, which both Debian's Docker and Alcove must give."""
import pytest

import large_images
import zones
from alcove_lab import images
from habits import transcript
from habits.transcript import FOLDER

SECTIONS = transcript.read()
WHOLE = [line for lines in SECTIONS.values() for line in lines]
SHORT = SECTIONS["Everyday"] + SECTIONS["Tidying up"]
PATIENCE = 5400


def assert_same(lines, result):
    if differences := transcript.differences(lines, result):
        pytest.fail("\n".join(differences), pytrace=False)


@pytest.mark.parametrize("lines", [pytest.param(SHORT, id="short"),
                                   pytest.param(WHOLE, id="whole", marks=pytest.mark.slow)])
def test_alcove_gives_the_transcript(lab, lines):
    lab.sh(f"mkdir -p {FOLDER}/bin; ln -sf $(command -v alcove) {FOLDER}/bin/docker")
    lab.write(f"{FOLDER}/images.tar", transcript.archive())
    try:
        script = f"PATH={FOLDER}/bin:$PATH\n" + transcript.script(lines)
        assert_same(lines, lab.run("sh", stdin=script.encode(), timeout=PATIENCE))
    finally:
        lab.sh(f"rm -r {FOLDER}")


@pytest.mark.slow
def test_docker_gives_the_transcript(lab, build):
    """With runc, in a zone. Like Alcove, it is to publish ports on loopback."""
    archive = images.debian_with("docker.io", "busybox-static", "ca-certificates", "curl",
                                 "bubblewrap")
    assert len(WHOLE) >= 100
    with large_images.loaded(lab, build, archive, "my-docker") as image, \
            zones.started(lab, "docker", "--privileged", "-m", "1g", image=image,
                          command=["dockerd", "--ip", "127.0.0.1"]) as zone:
        result = zone.exec("sh", "-ec", f"""mkdir -p {FOLDER}; cat >{FOLDER}/images.tar
            until docker version >/dev/null 2>&1; do sleep 1; done
            docker info -f '{{{{.DefaultRuntime}}}}'""",
                           options=["-i"], stdin=transcript.archive(), timeout=PATIENCE)
        assert result.text == "runc"
        assert_same(WHOLE, zone.exec("sh", options=["-i"], timeout=PATIENCE,
                                     stdin=transcript.script(WHOLE).encode()))
