"""The programs of earlier releases, built from the archives in tests/upgrade."""
import packages

FOLDER = packages.SOURCE / "tests/upgrade"
COMMITS = sorted(path.name.removesuffix(".tar.xz") for path in FOLDER.glob("*.tar.xz"))


def install(host, build, commit):
    """Over the present ones. The zone kernel, the driver and the hypervisor stay."""
    packages.make(build, "releases")
    built = build / "releases" / commit / "build"
    for source in *(built / "bin").iterdir(), built / "template-lesson":
        folder = "/usr/bin" if source.name == "alcove" else "/usr/lib/alcove"
        host.put(source, f"{folder}/{source.name}.old")
        host.sh(f"cd {folder}; chmod +x {source.name}.old; mv {source.name}.old {source.name}")
