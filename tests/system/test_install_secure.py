"""Follows the manual on a host with Secure Boot on, through shim and GRUB, and on to Debian 13."""
import pytest

import packages
from alcove_lab import debian, plain_disk, tools
from installing import (FELL_BACK, GOOD, booted, follow, put_and_install, run_first_zone,
                        settled_status)

pytestmark = pytest.mark.slow

PASSWORD = "enrol"
IMAGE = "/boot/alcove.efi"
UPGRADE_TIMEOUT = 7200


def enrol_the_key(host):
    refusal = host.run("alcove-boot try")
    assert refusal.code == 1 and b"mokutil --import /var/lib/dkms/mok.pub" in refusal.stderr
    assert host.sh("alcove-boot status").endswith("Next boot: plain Linux")
    follow(host, "install", "mokutil --import /var/lib/dkms/mok.pub",
           stdin=f"{PASSWORD}\n".encode() * 2)
    assert "Enroll MOK" in follow(host, "install", "alcove-boot try")
    is_later_boot = host.begin_reboot()
    for text, keys in [("Press any key", ["spc"]), ("Enroll MOK", ["down", "ret"]),
                       ("View key", ["down", "ret"]), ("Enroll the key", ["down", "ret"]),
                       ("Password", [*PASSWORD, "ret"]), ("Reboot", ["ret"])]:
        host.wait_for_console(text)
        host.press(keys)
    host.wait_for(is_later_boot)


@pytest.fixture(scope="module")
def host(build):
    debs = packages.for_a_host(build)
    disk = plain_disk.with_dependencies_of(list(debs.values()))
    with booted(disk, "secure", build / "install/secure") as host:
        put_and_install(host, debs)
        enrol_the_key(host)
        run_first_zone(host, "uefi")
        yield host


def assert_locked_down(host):
    assert "[integrity]" in host.sh("cat /sys/kernel/security/lockdown")
    assert "Secure boot enabled" in host.sh("dmesg")


def test_dom0_is_locked_down(host):
    assert_locked_down(host)
    assert host.run("head -c1 /dev/mem").code == 1


@pytest.mark.parametrize("section", [".hyper", ".dom0", ".dom0rd"])
def test_with_a_byte_changed_the_host_falls_back(host, section):
    host.sh(f"mv {IMAGE} /root/whole.efi; cat >{IMAGE}; alcove-boot try",
            stdin=packages.with_a_byte_changed(host.run(f"cat {IMAGE}").stdout, section))
    host.reboot()
    status = settled_status(host)
    assert status.startswith(FELL_BACK) and "Secure Boot refused" in status
    assert "alcove: hypervisor" not in host.console()
    host.sh(f"mv /root/whole.efi {IMAGE}")


def test_a_new_initramfs_is_signed(host):
    before = host.sh(f"sha256sum {IMAGE}")
    host.sh("echo virtio_rng >>/etc/initramfs-tools/modules; update-initramfs -u")
    assert host.sh(f"sha256sum {IMAGE}") != before
    follow(host, "install", "alcove-boot try")
    host.reboot()
    assert settled_status(host) == GOOD


def store_state(host):
    host.sh("""echo -n sk-to-be-kept | alcove secret set KEPT --host api.example.com
        alcove run -d --name kept --restart always -v data:/data busybox sleep 1000000
        alcove exec kept sh -c 'echo volume >/data/note; echo disk >/note'
        alcove run -d --name asleep busybox sleep 1000000
        alcove exec asleep sh -c 'echo memory >/dev/shm/note'; alcove suspend asleep""")


def upgrade_to_debian_13(host):
    kernel = ["linux-image-amd64", "linux-headers-amd64"]
    archive = debian.upgrades("trixie", host.run("cat /var/lib/dpkg/status").stdout, kernel)
    host.sh("mkdir /srv/trixie; tar -xC /srv/trixie", stdin=tools.run("tar", "-cC", archive, "."))
    host.sh("cat >/etc/dpkg/dpkg.cfg.d/lab", stdin="\n".join(plain_disk.DPKG_OPTIONS).encode())
    host.sh("""rm -f /etc/apt/sources.list.d/*
        echo 'deb [trusted=yes] file:/srv/trixie ./' >/etc/apt/sources.list
        echo 'Dpkg::Options { "--force-confold"; };' >/etc/apt/apt.conf.d/lab; apt-get update""")
    follow(host, "operations", f"apt-get full-upgrade -y {' '.join(kernel)}",
           timeout=UPGRADE_TIMEOUT)


@pytest.mark.skipif(debian.own_suite() != "bookworm", reason="it starts from Debian 12")
def test_debian_13_and_its_kernel_take_over_with_the_state_whole(host):
    listings = ("alcove image ls -q; alcove volume ls -q; alcove identity bundle; "
                "alcove secret ls | awk '{print $1, $2}'")
    store_state(host)
    before = host.sh(listings)
    upgrade_to_debian_13(host)
    assert host.sh("alcove exec kept cat /note; alcove run --rm busybox echo new") == "disk\nnew"
    host.reboot()
    assert settled_status(host) == GOOD
    assert "deb13" in host.sh("uname -r") and host.sh("cat /etc/debian_version").startswith("13")
    assert_locked_down(host)
    assert host.sh(listings) == before
    host.wait_for("alcove exec kept true")
    assert host.sh("alcove exec kept cat /data/note /note") == "volume\ndisk"
    assert host.sh("alcove resume asleep >&2; alcove exec asleep cat /dev/shm/note") == "memory"
    assert "KEPT=alcove-placeholder" in host.sh("alcove run --rm --secret KEPT busybox env")
    follow(host, "operations", "alcove audit verify")
