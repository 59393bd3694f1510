"""The settings that are shipped for engines."""
import fnmatch
import json
import subprocess
import tomllib

from engines.cluster import EXAMPLES


def test_a_pods_author_can_choose_neither_the_network_nor_memory_beyond_a_quota(build):
    settings = tomllib.loads((EXAMPLES / "containerd.toml").read_text())
    runtime = settings["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]["alcove"]
    patterns = runtime["pod_annotations"] + runtime.get("container_annotations", [])
    features = subprocess.check_output([build / "bin/alcove-oci", "features"], timeout=60)
    known = json.loads(features)["potentiallyUnsafeConfigAnnotations"]
    assert "io.alcove.network" in known
    assert {name for each in patterns for name in fnmatch.filter(known, each)} == {"io.alcove.cpus"}
