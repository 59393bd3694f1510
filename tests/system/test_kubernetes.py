"""A real kubelet runs pods in zones."""
import json
import shutil

import pytest

from agent_checks import ask, leaving_nothing
from alcove_lab.engines import IMAGE
from engines.bundles import IDLE
from engines.cluster import NODE, Cluster

pytestmark = [pytest.mark.slow, pytest.mark.skipif(
    not shutil.which("micromamba"), reason="Kubernetes comes from conda-forge, by micromamba")]


@pytest.fixture(scope="module")
def cluster(temporary_lab, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.start_control_plane()
        with temporary_lab(*started.lab_flags()) as started.lab:
            started.start_node(started.lab)
            yield started


def apply(cluster, kind, name, **members):
    cluster.must("apply", "-f", "-", stdin=json.dumps(
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **members}))


def container(name, script, **more):
    return {"name": name, "image": IMAGE, "imagePullPolicy": "Never",
            "command": ["sh", "-c", script], **more}


def test_the_cluster_works_with_runc(cluster):
    apply(cluster, "Pod", "plain", spec={"nodeName": NODE, "restartPolicy": "Never",
                                         "containers": [container("only", "uname -r")]})
    cluster.wait_for(cluster.lab.sh("uname -r"), "logs", "plain")
    cluster.must("delete", "pod", "plain")


def test_a_pod_of_two_containers(cluster):
    def inside(name, script):
        return cluster.must("exec", "duo", "-c", name, "--", "sh", "-ec", script)

    lab = cluster.lab
    common = {"resources": {"limits": {"memory": "200Mi", "cpu": "0.9"}}, "volumeMounts": [
        {"name": "site", "mountPath": "/site"}, {"name": "settings", "mountPath": "/settings"}]}
    server = container("server", "httpd -p 8080 -h /site; uname -r; " + IDLE, **common,
                       readinessProbe={"httpGet": {"port": 8080}, "periodSeconds": 2,
                                       "timeoutSeconds": 30})
    writer = container("writer", "echo run >> /site/index.html; trap 'exit 9' USR1; " + IDLE,
                       **common)
    apply(cluster, "ConfigMap", "settings", data={"word": "first"})
    lab.sh("alcove run --rm --cpus 2 busybox true")
    with leaving_nothing(lab, same_agent=False):
        apply(cluster, "Pod", "duo", spec={
            "nodeName": NODE, "runtimeClassName": "alcove", "containers": [server, writer],
            "volumes": [{"name": "site", "emptyDir": {}},
                        {"name": "settings", "configMap": {"name": "settings"}}]})
        cluster.wait_for("2/2", "get", "pod", "duo")
        assert "alcove" in cluster.must("logs", "duo", "-c", "server") != lab.sh("uname -r")
        assert inside("writer", "wget -qO- localhost:8080; hostname") == "run\nduo"
        zone, = ask(lab, "ps", "--json")
        assert zone["spiffe_id"].endswith("/ns/default/pod/duo")
        assert (zone["memory_bytes"], zone["cpus"]) == (512 << 20, 2)

        assert inside("server", "cat /settings/word") == "first"
        apply(cluster, "ConfigMap", "settings", data={"word": "second"})
        cluster.wait_for("second", "exec", "duo", "-c", "server", "--", "cat", "/settings/word")

        cluster.kubectl("exec", "duo", "-c", "writer", "--", "kill", "-USR1", "1")
        cluster.wait_for("run\nrun", "exec", "duo", "-c", "server", "--", "cat", "/site/index.html")
        cluster.wait_for("9", "get", "pod", "duo", "-o", "jsonpath={..lastState..exitCode}")
        assert [each["id"] for each in ask(lab, "ps", "--json")] == [zone["id"]]

        cluster.must("delete", "pod", "duo")
        lab.wait_for('test -z "$(alcove ps -aq; ctr -n k8s.io task ls -q; pgrep alcove-stand-in; '
                     'ip netns; find /sys/fs/cgroup -name zone; grep k8s.io /proc/mounts)"')
