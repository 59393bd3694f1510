"""The settings that are shipped for engines."""
import fnmatch
import json
import subprocess
import tomllib

import pytest
import yaml

from alcove_lab.engines import EXAMPLES


def read_runtime(name, version, plugin):
    settings = tomllib.loads((EXAMPLES / name).read_text())
    assert settings["version"] == version
    return settings["plugins"][plugin]["containerd"]["runtimes"]["alcove"]


@pytest.fixture
def runtime():
    return read_runtime("containerd.toml", 2, "io.containerd.grpc.v1.cri")


def test_containerd_2_gets_the_same_runtime_which_can_tell_a_privileged_pod(runtime):
    assert read_runtime("containerd-2.toml", 3, "io.containerd.cri.v1.runtime") == runtime
    assert runtime["privileged_without_host_devices"]
    assert runtime["privileged_without_host_devices_all_devices_allowed"]


def test_pods_go_to_the_nodes_that_have_the_driver(build):
    runtime_class, labelling = (yaml.safe_load((EXAMPLES / name).read_text())
                                for name in ("runtimeclass.yaml", "node-labels.yaml"))
    rule, = labelling["spec"]["rules"]
    assert runtime_class["scheduling"]["nodeSelector"] == rule["labels"]
    module, = rule["matchFeatures"][0]["matchExpressions"]
    assert f"\0name={module}\0".encode() in (build / "alcove.ko").read_bytes()


def test_a_pods_author_can_choose_neither_the_network_nor_memory_beyond_a_quota(build, runtime):
    patterns = runtime["pod_annotations"] + runtime.get("container_annotations", [])
    features = subprocess.check_output([build / "bin/alcove-oci", "features"], timeout=60)
    known = json.loads(features)["potentiallyUnsafeConfigAnnotations"]
    assert "io.alcove.network" in known
    assert {name for each in patterns for name in fnmatch.filter(known, each)} == {"io.alcove.cpus"}
