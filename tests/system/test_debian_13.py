"""The short form of --lab-suite=trixie: what a newer C library would break first."""
import pytest

import mock_internet
import test_walkthrough
from alcove_lab import engines, images


@pytest.fixture(scope="module")
def host(temporary_lab):
    with temporary_lab("--suite", "trixie", "--with", "containerd") as lab:
        assert lab.sh(". /etc/os-release; echo $VERSION_ID") == "13"
        assert "deb13" in lab.sh("uname -r")
        yield lab


def test_the_main_job_with_the_network_and_a_secret(host):
    host.check("alcove", "image", "load", "-t", "curl", stdin=images.busybox_with_curl())
    with mock_internet.running(host) as internet:
        test_walkthrough.follow(host, internet, "curl")


def test_a_host_directory_and_a_fork(host):
    host.sh("mkdir /srv/shared; echo from the host >/srv/shared/in")
    host.sh("alcove run --rm -v /srv/shared:/in busybox cp /in/in /in/out")
    assert host.sh("cat /srv/shared/out") == "from the host"
    host.sh("alcove run -d --name first busybox sleep 100000")
    host.sh("alcove exec first sh -c 'echo kept >/dev/shm/note'")
    copy = host.sh("alcove fork first")
    assert host.sh(f"alcove exec {copy} cat /dev/shm/note") == "kept"
    host.sh(f"alcove rm -f first {copy}")


def test_containerd_runs_a_zone(host):
    engines.start_containerd(host)
    kernel = host.sh(f"ctr run --rm --runc-binary alcove-oci {engines.IMAGE} one uname -r")
    assert "alcove" in kernel
