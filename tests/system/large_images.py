"""Images of hundreds of megabytes, which the emulated dom0 would take many minutes to flatten."""
import contextlib
import json
import tempfile
from pathlib import Path

from alcove_lab import images
from imaging.store import Store

STORE = "/var/lib/alcove/images"
PATIENCE = 900


@contextlib.contextmanager
def flattened(build, archive, name):
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(build, Path(scratch))
        with store.start_load(archive, "-t", name) as loading:
            assert loading.wait(PATIENCE) == 0, loading.stderr.read()
        yield store


def put(lab, source, path):
    lab.check("cp", "/dev/stdin", path, stdin=source.read_bytes(), timeout=PATIENCE)


@contextlib.contextmanager
def loaded(lab, build, archive, name):
    """Copies the image from a store here into dom0's, whose layout docs/images.md has."""
    with flattened(build, archive, name) as store:
        for file in store.files():
            put(lab, store.path / file, f"{STORE}/{file}")
        index = json.loads(lab.sh(f"cat {STORE}/index.json"))
        index["images"] += json.loads((store.path / "index.json").read_text())["images"]
        lab.write(f"{STORE}/index.json", json.dumps(index).encode())
    try:
        yield name
    finally:
        lab.check("alcove", "image", "rm", name)


@contextlib.contextmanager
def mounted(lab, build, archive, folder):
    """Yields a writable root in dom0 to chroot into."""
    lab.sh(f"mkdir -p {folder}/{{image,upper,work,root}}")
    lab.put(images.BUSYBOX, f"{folder}/busybox")
    try:
        with flattened(build, archive, "mounted") as store:
            put(lab, Path(store.run("resolve", "mounted")["disk"]), f"{folder}/disk")
        lab.sh(f"""cd {folder}; modprobe -a loop squashfs overlay
            ./busybox mount -t squashfs -o loop,ro disk image
            ./busybox mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work none root""")
        yield f"{folder}/root"
    finally:
        lab.sh(f"cd {folder}; ./busybox umount -l root image || :; "
               f"rm -r --one-file-system {folder}")
