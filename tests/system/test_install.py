"""Follows docs/install.md and docs/operations.md on emulated hosts. Logs stay in build/install."""
import json
import re

import pytest

import packages
from alcove_lab import disk_host, images, plain_disk, tools
from engines import bundles
from installing import FELL_BACK, booted, follow, put_and_install, run_first_zone, settled_status

pytestmark = pytest.mark.slow
on_both_firmwares = pytest.mark.parametrize("firmware", ["bios", "uefi"])

UNDEFINED_INSTRUCTION = b"\x0f\x0b"


@pytest.fixture(scope="module")
def debs(build):
    return packages.for_a_host(build)


@pytest.fixture(scope="module")
def image(build, debs):
    path = build / "install/alcove.img"
    packages.make(build, "image", f"DISK_IMAGE={path}", f"SSH_KEYS={disk_host.ssh_key()}.pub")
    return path


def check_uefi_services(host):
    """A variable starts with its attributes: 7 is non-volatile, and usable at run time."""
    variable = "/sys/firmware/efi/efivars/Probe-3f1c9a52-7d04-4b6e-9a38-5e2b8c71d0f6"
    host.sh(f"dd of={variable} bs=64 iflag=fullblock", stdin=b"\x07\0\0\0kept")
    assert host.sh(f"cat {variable}").endswith("kept")
    assert host.sh("cat /proc/fb")


def run_a_bundle_in_a_scope(host):
    """The lab has no systemd, so this is the one place where --systemd-cgroup meets it."""
    scope = "/sys/fs/cgroup/a.slice/a-b.slice/test-one.scope"
    config = bundles.merged(bundles.BASE, {"process": {"args": ["sleep", "100000"]}, "linux": {
        "cgroupsPath": "a-b.slice:test:one", "resources": {"cpu": {"quota": 90000}}}})
    host.sh(f"mkdir -p {bundles.ROOT}; tar -xC {bundles.ROOT}", stdin=images.busybox_layer())
    host.sh("cat > config.json", stdin=json.dumps(config).encode())
    host.sh("alcove-oci --systemd-cgroup run -d one </dev/null >one.log 2>&1 || ! cat one.log >&2")
    assert "alcove" in host.sh("systemctl daemon-reload; alcove-oci exec one uname -r")
    assert host.sh(f"grep -q . {scope}/zone/cgroup.procs && cat {scope}/cpu.max") == "90000 100000"
    host.sh(f"alcove-oci delete -f one; test ! -e {scope}")


def upgrade_under_a_zone(host, debs, scratch):
    agent_pid = "systemctl show -P MainPID alcove-agent"
    host.sh("alcove run -d --name kept busybox sleep 100000")
    host.sh("alcove exec kept sh -c 'echo memory >/dev/shm/note; echo disk >/note'")
    old_agent, before = host.sh(agent_pid), json.loads(host.sh("alcove inspect kept"))

    host.put(packages.next_version(debs["alcove"], scratch / "next.deb"), "next/alcove_next.deb")
    follow(host, "operations", "apt-get install -y ./alcove*.deb", folder="next")

    assert host.sh("dpkg-query -W alcove").endswith("+next")
    assert host.sh(agent_pid) != old_agent
    assert host.sh(f"readlink /proc/$({agent_pid})/exe") == "/usr/lib/alcove/alcove-agent"
    after = json.loads(host.sh("alcove inspect kept"))
    assert (after["state"], after["vmm_pid"]) == ("running", before["vmm_pid"])
    assert host.sh("alcove exec kept cat /dev/shm/note") == "memory"
    assert host.sh("alcove run --rm busybox echo hello") == "hello"


def reboot_under_a_zone(host):
    script = "cat /note; trap 'echo stopped >/note; exit 0' TERM; echo up; sleep 1000000 & wait"
    host.sh(f'alcove run -d --name kept --restart unless-stopped busybox sh -c "{script}"')
    host.wait_for("alcove logs kept | grep up")
    host.sh("systemctl restart alcove-agent")
    host.sh("alcove exec kept test ! -e /note")
    host.reboot()
    host.wait_for("alcove logs kept | grep -x stopped")
    host.sh("alcove rm -f kept")


def back_up_and_restore(host):
    for command in ("alcove ps -q | xargs -r alcove stop", "systemctl stop alcove-agent",
                    "tar -cSf alcove.tar --numeric-owner --xattrs -C / etc/alcove "
                    "var/lib/alcove",
                    "rm -rf /etc/alcove /var/lib/alcove",
                    "tar -xf alcove.tar --numeric-owner --xattrs -C /",
                    "systemctl start alcove-agent"):
        follow(host, "operations", command)
    assert host.sh("alcove start kept >/dev/null; alcove exec kept cat /note") == "disk"
    host.sh("alcove rm -f kept")
    follow(host, "operations", "alcove audit verify")


def with_a_bad_instruction(hypervisor, destination):
    """A hypervisor that loads and starts, and crashes as it chooses its back end."""
    listing = tools.run("objdump", "-F", "--disassemble=virt_choose", hypervisor).decode()
    offset = int(re.search(r"<virt_choose> \(File Offset: (0x\w+)\):", listing)[1], 16)
    data = bytearray(hypervisor.read_bytes())
    data[offset:offset + len(UNDEFINED_INSTRUCTION)] = UNDEFINED_INSTRUCTION
    destination.write_bytes(data)
    return destination


def text_on(screen):
    """Reads the hypervisor's font, whose dots are 2 pixels wide in cells of 12 by 20."""
    table = (packages.SOURCE / "hypervisor/boot/font.c").read_text()
    glyphs = {tuple(int(column, 16) for column in columns.split(",")): character
              for character, columns in re.findall(r"(.)'\] = \{(.*?)\}", table)}

    def character_at(left, top):
        columns = (sum(bool(screen[top + 2 * y][left + 2 * x]) << y for y in range(8))
                   for x in range(5))
        return glyphs.get(tuple(columns), " ")

    return "".join(character_at(left, top) for top in range(0, len(screen) - 19, 20)
                   for left in range(0, len(screen[0]) - 11, 12))


def survive_a_broken_hypervisor(host, firmware, broken):
    host.put(broken, "/boot/alcove.elf")
    is_later_boot = host.begin_reboot()
    host.wait_for_console("alcove: stopped: ")
    if firmware == "uefi":
        assert "alcove: hypervisor ABI" in text_on(host.capture_screen())
    host.wait_for(is_later_boot)
    status = settled_status(host)
    assert status.startswith(FELL_BACK) and "The hypervisor or dom0's kernel stopped" in status
    assert host.console().count("alcove: stopped: ") == 1


def survive_a_hypervisor_that_cannot_load(host):
    host.sh("truncate -s 0 /boot/alcove.elf; alcove-boot try")
    host.reboot()
    status = settled_status(host)
    assert status.startswith(FELL_BACK) and "GRUB could not load" in status


def repair(host):
    follow(host, "operations", "apt-get install -y --reinstall ./alcove-hypervisor_*.deb")
    assert host.sh("alcove-boot status").endswith("Next boot: Alcove, on trial")


def survive_an_agent_that_cannot_start(host):
    host.sh("""echo '{"misspelt": 1}' >/etc/alcove/config.json
               sed -i 's/TIMEOUT=.*/TIMEOUT=90/' /etc/default/alcove""")
    host.wait_for(f"{host.begin_reboot()} && ! grep -q alcove_dom0 /proc/cmdline")
    status = settled_status(host)
    assert status.startswith(FELL_BACK) and "did not answer" in status and "misspelt" in status
    host.sh("rm /etc/alcove/config.json; alcove-boot try")


def uninstall(host):
    follow(host, "install", "apt-get purge -y alcove alcove-cli alcove-dkms alcove-hypervisor")
    host.reboot()
    assert "alcove" not in host.console().rpartition("reboot: Restarting system")[2].lower()
    assert "alcove_" not in host.sh("cat /proc/cmdline /boot/grub/grub.cfg /boot/grub/grubenv")
    left = host.sh("find /boot /etc /usr /var/lib/dkms -name '*alcove*'")
    assert left in ("", "/etc/alcove")


@on_both_firmwares
def test_a_debian_host_from_installation_to_removal(build, debs, firmware, tmp_path):
    disk = plain_disk.with_dependencies_of(list(debs.values()))
    with booted(disk, firmware, build / f"install/packages-{firmware}") as host:
        put_and_install(host, debs)
        follow(host, "install", "alcove-boot try")
        host.reboot()
        run_first_zone(host, firmware)
        if firmware == "uefi":
            check_uefi_services(host)
        upgrade_under_a_zone(host, debs, tmp_path)
        back_up_and_restore(host)
        broken = with_a_bad_instruction(build / "alcove.elf", tmp_path / "broken.elf")
        survive_a_broken_hypervisor(host, firmware, broken)
        # Each costs boots, and neither depends on the firmware, so each firmware takes one.
        if firmware == "uefi":
            survive_a_hypervisor_that_cannot_load(host)
        repair(host)
        if firmware == "bios":
            survive_an_agent_that_cannot_start(host)
        uninstall(host)


@on_both_firmwares
def test_the_image_boots_and_runs_a_zone(build, image, firmware):
    with booted(image, firmware, build / f"install/image-{firmware}") as host:
        run_first_zone(host, firmware)
        # The file server is the helper that asks most of the agent's hardened unit.
        host.sh("mkdir /srv/shared; echo shared >/srv/shared/note")
        assert host.sh("alcove run --rm -v /srv/shared:/in busybox cat /in/note") == "shared"
        run_a_bundle_in_a_scope(host)
        reboot_under_a_zone(host)
        host.power_off()
