"""Alcove as a guest of Linux's KVM, which itself runs in the emulator."""
import pytest

from agent_checks import running
from alcove_lab import product
from alcove_lab.power import READY
from alcove_lab.state import SERVER_PORT

FORWARDED_PORT = SERVER_PORT + 1
SLOW = 900


@pytest.mark.slow
@pytest.mark.parametrize("cpus", [1, 2])
def test_a_zone_runs_under_nested_kvm(new_lab, cpus):
    # Stopped before its first instruction, this lab only supplies a disk and a CD.
    inner = new_lab("--gdb", "--memory", "2G")
    outer = new_lab("--plain", "--with", "qemu-system-x86", "--memory", "4G",
                    "--share", str(inner.state.folder))
    # From here on, its commands go to the machine under KVM.
    address = f"tcp:127.0.0.1:{inner.state.running_instance().port}"
    assert "removed" in inner.cli("monitor", "hostfwd_remove", "net", address).text
    assert outer.cli("monitor", "hostfwd_add", "net", f"{address}-:{FORWARDED_PORT}").text == ""
    outer.sh("modprobe kvm_amd")
    with running(outer, *f"""timeout 3000 qemu-system-x86_64 -nodefaults -display none -no-reboot
            -M q35 -accel kvm -cpu host -smp {cpus} -m 2048 -serial file:/tmp/serial
            -drive if=none,id=boot,format=raw,media=cdrom,file=/share/boot.iso,file.locking=off
            -device ide-cd,drive=boot,bootindex=0
            -drive if=virtio,format=raw,snapshot=on,file=/share/disk.img,file.locking=off
            -netdev user,id=net,restrict=on,hostfwd=tcp::{FORWARDED_PORT}-:{SERVER_PORT}
            -device virtio-net-pci,netdev=net,romfile=""".split()):
        outer.wait_for(f"grep -a '{READY}' /tmp/serial", timeout=SLOW)
        assert "by the word of the hypervisor beneath" in outer.sh("cat /tmp/serial")
        inner.sh(f"insmod {product.DRIVER}; alcove-lab-agent start;"
                 f"alcove image load -t busybox {product.BUSYBOX_ARCHIVE}", timeout=SLOW)
        for options in [], ["--cold", f"--cpus={cpus}"]:
            ran = inner.check("alcove", "run", "--rm", *options, "busybox", "uname", "-r",
                              timeout=SLOW)
            assert ran.text.endswith("-alcove")
