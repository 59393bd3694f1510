"""Real kubelets run pods in zones."""
import json
import re
import shutil
import subprocess

import pytest

from agent_checks import ask, leaving_nothing
from alcove_lab import tools
from alcove_lab.engines import IMAGE
from engines.bundles import IDLE
from engines.cluster import NODES, RESERVED_BYTES, TIMEOUT, Cluster
from packages import SOURCE

pytestmark = [pytest.mark.slow, pytest.mark.skipif(
    not shutil.which("micromamba"), reason="Kubernetes comes from conda-forge, by micromamba")]


@pytest.fixture(scope="module")
def cluster(temporary_lab, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.start_control_plane()
        for index in range(len(NODES)):
            lab = started.enter_context(temporary_lab(*started.lab_flags(index)))
            started.start_node(index, lab)
        started.await_nodes()
        yield started


def apply(cluster, kind, name, **members):
    version = {"Deployment": "apps/v1", "Job": "batch/v1"}.get(kind, "v1")
    cluster.must("apply", "-f", "-", stdin=json.dumps(
        {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **members}))


def deploy(cluster, name, replicas, only, annotations=None, **more):
    labels = {"app": name}
    apply(cluster, "Deployment", name, spec={
        "replicas": replicas, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": {"runtimeClassName": "alcove", "containers": [only], **more}}})
    cluster.must("rollout", "status", f"deployment/{name}", f"--timeout={TIMEOUT}s")


def expose(cluster, name):
    """Returns the Service's address."""
    cluster.must("expose", "deployment", name, "--port=80", "--target-port=8080")
    return cluster.must("get", "service", name, "-o", "jsonpath={.spec.clusterIP}")


def remove(cluster, *objects):
    cluster.must("delete", "--cascade=foreground", *objects)


def web_server(text):
    return container("web", f"echo {text} > /tmp/index.html; httpd -p 8080 -h /tmp; {IDLE}",
                     readinessProbe={"httpGet": {"port": 8080}, "periodSeconds": 5,
                                     "timeoutSeconds": 30})


def container(name, script, **more):
    return {"name": name, "image": IMAGE, "imagePullPolicy": "Never",
            "command": ["sh", "-c", script], **more}


def test_a_job_runs_in_another_kernel_than_a_pod_under_runc(cluster):
    once = {"restartPolicy": "Never", "containers": [container("only", "uname -r")]}
    apply(cluster, "Pod", "plain", spec=once)
    apply(cluster, "Job", "job", spec={
        "template": {"spec": {**once, "runtimeClassName": "alcove"}}})
    cluster.wait_for(cluster.labs[NODES[0]].sh("uname -r"), "logs", "plain")
    cluster.wait_for("Complete", "get", "job", "job")
    assert "alcove" in cluster.must("logs", "job/job")
    remove(cluster, "pod/plain", "job/job")


def test_a_node_offers_what_zones_can_use(cluster):
    assert RESERVED_BYTES in (SOURCE / "docs/engines.md").read_text()
    offered = cluster.must("get", "node", NODES[0], "-o", "jsonpath={.status.allocatable.memory}")
    offered_bytes = int(tools.run("numfmt", "--from=auto", offered))
    pool_bytes = ask(cluster.labs[NODES[0]], "host", "info", "--json")["pool_bytes"]
    assert 0.9 * pool_bytes < offered_bytes <= pool_bytes


def test_a_deployment_behind_a_service_rolls_over(cluster):
    def roll_out(version):
        deploy(cluster, "web", 2, web_server(f"{version} $HOSTNAME"), topologySpreadConstraints=[{
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["pod-template-hash"],
            "labelSelector": {"matchLabels": {"app": "web"}}}])

    def await_both(version):
        cluster.labs[NODES[0]].wait_for(
            f"for _ in {{1..12}}; do curl -s -m 60 {address}; done | sort -u | cut -d' ' -f1 | "
            f"xargs | grep -x '{version} {version}'", timeout=TIMEOUT)

    roll_out("old")
    address = expose(cluster, "web")
    await_both("old")
    assert [len(ask(lab, "ps", "--json")) for lab in cluster.labs.values()] == [1, 1]
    roll_out("new")
    await_both("new")
    assert cluster.must("exec", "deployment/web", "--", "wget", "-qO-", address).startswith("new")
    remove(cluster, "service/web", "deployment/web")


def test_a_pod_with_egress_rules_is_probed_and_served(cluster):
    deploy(cluster, "ruled", 1, web_server("ruled"), {"io.alcove.allow": "a.test"},
           nodeName=NODES[1])
    address = expose(cluster, "ruled")
    cluster.labs[NODES[0]].wait_for(f"curl -s -m 60 {address} | grep ruled")
    assert cluster.kubectl("exec", "deployment/ruled", "--", "nc", "10.0.4.1", "10256").returncode
    assert "10.0.4.1" in cluster.labs[NODES[1]].sh("alcove denials $(alcove ps -q)")
    remove(cluster, "service/ruled", "deployment/ruled")


def test_figures_files_and_a_forwarded_port(cluster):
    def figures():
        summary = json.loads(tools.run("curl", "-ksS", "-m300", "--noproxy", "*",
                                       f"https://{NODES[0]}:{cluster.node_port}/stats/summary"))
        pod, = (each for each in summary["pods"] if each["podRef"]["name"] == "held")
        return [each.get("memory", {}).get("workingSetBytes", 0)
                for each in (pod, *pod["containers"])]

    script = ("dd if=/dev/zero of=/dev/shm/held bs=1M count=60; "
              "dd if=/dev/zero bs=150M count=1 | sleep 1000000 & "
              f"httpd -p 127.0.0.1:81 -h /tmp; {IDLE}")
    apply(cluster, "Pod", "held", spec={"nodeName": NODES[0], "runtimeClassName": "alcove",
                                        "containers": [container("only", script)]})
    cluster.wait_for("ready", "logs", "held")
    (cluster.folder / "sent").write_text("copied")
    cluster.must("cp", "sent", "held:/tmp/index.html")
    cluster.must("cp", "held:/tmp/index.html", "back")
    assert (cluster.folder / "back").read_text() == "copied"

    with subprocess.Popen(cluster.command("port-forward", "--address=127.0.0.1", "held", ":81"),
                          stdout=subprocess.PIPE, text=True) as forwarder:
        try:
            address = re.search(r"127\S+", forwarder.stdout.readline())[0]
            assert tools.run("curl", "-sS", "-m300", "--noproxy", "*", address) == b"copied"
        finally:
            forwarder.kill()

    def is_true(figure):
        own = int(cluster.must("exec", "held", "--", "cat", "/sys/fs/cgroup/memory.current"))
        return own > 200 << 20 and 0.8 * own < figure < 1.2 * own

    cluster.wait_until(lambda: all(map(is_true, figures())), figures)
    remove(cluster, "pod/held")


def test_draining_a_node_loses_no_write(cluster):
    """The pod reports each line that it has written, and writes more as it is stopped."""
    script = ("trap 'seq 5000 >> /data/last; exit' TERM; "
              "while echo $((n += 1)) >> /data/lines; do echo $n; sleep 1; done")
    cluster.must("cordon", NODES[1])
    deploy(cluster, "writer", 1,
           container("only", script, volumeMounts=[{"name": "data", "mountPath": "/data"}]),
           volumes=[{"name": "data", "hostPath": {"path": "/srv", "type": "Directory"}}],
           terminationGracePeriodSeconds=TIMEOUT)
    cluster.must("uncordon", NODES[1])
    with subprocess.Popen(cluster.command("logs", "-f", "deployment/writer"),
                          stdout=subprocess.PIPE, text=True) as follower:
        reported = follower.stdout.readline()
        cluster.must("drain", NODES[0], f"--timeout={TIMEOUT}s")
        reported += follower.stdout.read()
    drained = cluster.labs[NODES[0]]
    assert reported.strip() and drained.sh("cat /srv/lines").startswith(reported.strip())
    drained.sh("seq 5000 | cmp - /srv/last")
    drained.wait_for('test -z "$(alcove ps -aq)"')
    cluster.labs[NODES[1]].wait_for("test -s /srv/lines", timeout=TIMEOUT)
    cluster.must("uncordon", NODES[0])
    remove(cluster, "deployment/writer")


def test_a_pod_of_two_containers(cluster):
    def inside(name, script):
        return cluster.must("exec", "duo", "-c", name, "--", "sh", "-ec", script)

    lab = cluster.labs[NODES[0]]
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
            "nodeName": NODES[0], "runtimeClassName": "alcove", "containers": [server, writer],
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
