"""Debian's dockerd and Compose, with alcove-oci as the runtime."""
import io
import json
import tarfile
from pathlib import Path

import pytest

import mock_internet
from agent_checks import ask
from alcove_lab import engines, images
from alcove_lab.engines import IMAGE
from engines.bundles import IDLE
from test_real_clients import QUERY_COMPILER, SERVER_PACKAGES

FOLDER = "/var/tmp/docker"
SHOP = Path(__file__).parent / "engines/shop"
SERVE = "mkdir -p /www; uname -r > /www/index.html; httpd -p 80 -h /www; " + IDLE
# What the shop does without, since dockerd unpacks slowly under emulation.
BALLAST = ("usr/bin/perl", "usr/bin/python", "usr/lib/apt", "usr/lib/python", "usr/sbin/",
           "usr/share/i18n", "usr/share/perl", "usr/share/postgresql/15/extension",
           "var/cache", "var/lib/apt", "var/lib/dpkg", "var/log",
           *(f"usr/lib/x86_64-linux-gnu/{name}"
             for name in ("gconv", "libapt", "libperl", "libprotobuf", "perl")))
PATIENCE = 900


@pytest.fixture(scope="module")
def dockerd(engine_lab):
    engines.start_docker(engine_lab, {"alcove-ruled": {
        "path": "/usr/bin/alcove-oci", "runtimeArgs": ["--annotation=io.alcove.allow=a.test:80"]}})
    yield engine_lab
    engines.stop_docker(engine_lab)


@pytest.fixture
def docker(dockerd):
    dockerd.sh(f"mkdir {FOLDER}")
    yield dockerd
    dockerd.sh("docker ps -aq | xargs -r docker rm -f; docker network prune -f; "
               f"docker volume prune -f; rm -r {FOLDER}")
    assert dockerd.sh("alcove ps -aq") == ""
    dockerd.wait_for("! pgrep -x 'alcove-(resolver|stand-in)'")


def serve(lab, name, *options, script=SERVE):
    lab.check("docker", "run", "-d", "--name", name, *options, IMAGE, "sh", "-c", script)
    lab.wait_for(f"docker logs {name} | grep ready")


def inside(lab, name, script):
    return lab.check("docker", "exec", name, "sh", "-ec", script).text


def test_containers_find_each_other_by_name(docker):
    docker.sh("docker network create front")
    serve(docker, "web", "--runtime", "alcove", "--network", "front", "-p", "127.0.0.1:8080:80")
    kernel = docker.sh("curl -sS 127.0.0.1:8080")
    assert "alcove" in kernel != docker.sh("uname -r")
    result = docker.run("docker", "run", "--rm", "--runtime", "alcove", "--network", "front", IMAGE,
                        "sh", "-c", "wget -qO- web; nslookup -type=a web; exit 3")
    assert (result.code, result.stderr) == (3, b"")
    assert result.text.startswith(kernel) and "127.0.0.11:53" in result.text

    status = docker.sh("cat /proc/$(grep -Fxf <(pgrep -x alcove-resolver) /sys/fs/cgroup/docker/*/"
                       "zone/cgroup.procs)/status")
    fields = dict(line.split(":", 1) for line in status.splitlines())
    assert int(fields["Uid"].split()[0]) > 65535
    assert (int(fields["Seccomp"]), int(fields["CapEff"], 16)) == (2, 0)


@pytest.mark.slow
def test_dockers_resolver_forwards_and_outlives_the_agent(docker):
    over_tcp = (r"printf '\0\25id\1\0\0\1\0\0\0\0\0\0\3web\0\0\1\0\1' | nc 127.0.0.11 53 | "
                "tail -c 4 | od -An -tu1")
    with mock_internet.running(docker) as internet:
        docker.sh("docker network create --subnet 10.68.0.0/24 front")
        # Port 53 is the workload's to take.
        serve(docker, "web", "--network", "front", "--dns", mock_internet.ADDRESS,
              script="httpd -p 53; " + SERVE)
        assert inside(docker, "web", "wget -qO- a.test") == "hello"
        assert "a.test" in internet.heard("dns")
        assert mock_internet.ADDRESS in inside(
            docker, "web", f"nslookup -type=a b.test {mock_internet.ADDRESS} | tail -n 3")
        assert inside(docker, "web", over_tcp).split() == ["10", "68", "0", "2"]

        serve(docker, "poller", "--network", "front", "-v", f"{FOLDER}:/v", script=(
            "echo ready; until [ -e /v/go ]; do sleep 0.1; done; wget -qO /v/page web; " + IDLE))
        docker.check("alcove-lab-agent", "kill")
        try:
            docker.wait_for(f"touch {FOLDER}/go; grep alcove {FOLDER}/page")
        finally:
            docker.check("alcove-lab-agent", "start")


@pytest.mark.slow
def test_a_killed_relay_to_dockers_resolver_is_replaced(docker):
    docker.sh("docker network create front")
    serve(docker, "web", "--network", "front")
    for _ in range(2):
        relay = docker.sh("pgrep -x alcove-resolver")
        docker.check("kill", "-KILL", relay)
        docker.wait_for(f"pgrep -x alcove-resolver | grep -vx {relay}")
        assert inside(docker, "web", "wget -qO- web").endswith("-alcove")


@pytest.mark.slow
def test_several_networks_and_connecting_while_it_runs(docker):
    docker.sh("docker network create front; docker network create --internal back")
    serve(docker, "db", "--network", "back")
    serve(docker, "client")
    docker.check("docker", "create", "--name", "web", "--network", "front", "-p",
                 "127.0.0.1:8080:80", IMAGE, "sh", "-c", "wget -qO- db; " + SERVE)
    docker.sh("docker network connect back web; docker start web")
    docker.wait_for("docker logs web | grep ready")
    assert "alcove" in docker.sh("docker logs web")
    assert "alcove" in docker.sh("curl -sS 127.0.0.1:8080")
    assert "alcove" in inside(docker, "db", "wget -qO- web")

    bridged = docker.sh("docker inspect -f '{{.NetworkSettings.IPAddress}}' client")
    docker.sh("docker network connect front client")
    docker.wait_for("docker exec client wget -qO- web")
    assert docker.run("docker", "exec", "client", "nslookup", "-type=a", "-timeout=1", "db").code
    assert "alcove" in docker.sh(f"curl -sS {bridged}")
    docker.sh("docker network disconnect bridge client")
    docker.wait_for(f"routes=$(docker exec client ip route); [[ $routes != *{bridged}* ]] && "
                    "[[ $routes = default* ]]")
    assert "alcove" in inside(docker, "web", "wget -qO- client")


@pytest.mark.slow
def test_the_verbs_on_a_running_container(docker):
    docker.sh(f"echo given > {FOLDER}/in")
    serve(docker, "web", "--init", "-m", "100m", "-v", "data:/data", "-v", f"{FOLDER}:/v:ro",
          "--health-cmd", "test -e /well", "--health-interval", "2s", "--health-retries", "1",
          script="echo trouble >&2; " + SERVE)
    logs = docker.check("docker", "logs", "web")
    assert (logs.stdout, logs.stderr) == (b"ready\n", b"trouble\n")
    assert docker.sh("echo piped | docker exec -i web sh -c "
                     "'cat - /v/in | tee /data/kept; ! touch /v/new'") == "piped\ngiven"
    assert docker.run("docker", "exec", "web", "sh", "-c", "exit 7").code == 7

    health = "docker inspect -f '{{.State.Health.Status}}' web | grep -x"
    docker.wait_for(f"{health} unhealthy")
    docker.sh(f"cd {FOLDER}; docker cp in web:/well; docker cp web:/www/index.html out")
    docker.wait_for(f"{health} healthy")
    assert "alcove" in docker.sh(f"cat {FOLDER}/out")

    stats = json.loads(docker.sh(
        "curl -sS --unix-socket /run/docker.sock localhost/containers/web/stats?stream=0"))
    zone, = ask(docker, "stats", "--json")
    assert stats["cpu_stats"]["cpu_usage"]["total_usage"] >= zone["cpu_usage_us"] * 500 > 0
    assert stats["networks"]["eth0"]["rx_bytes"] > 0

    docker.sh("docker commit web committed; docker stop web")
    assert docker.sh("docker inspect -f '{{.State.ExitCode}}' web") == "0"
    assert docker.sh("docker run --rm --no-healthcheck -v data:/data committed "
                     "cat /well /data/kept; docker rmi committed >/dev/null").split() == [
        "given", "piped", "given"]


@pytest.mark.slow
def test_a_builds_steps_run_in_zones(docker):
    steps = f"FROM {IMAGE}\nRUN uname -r > /built\nRUN rm /bin/vi && cp /built /again\n"
    docker.check("docker", "build", "-t", "built", "-", stdin=steps.encode(), timeout=PATIENCE)
    said = docker.sh("docker run --rm --runtime runc built sh -ec 'cat /again; test ! -e /bin/vi'; "
                     "docker rmi built >/dev/null")
    assert "alcove" in said != docker.sh("uname -r")


@pytest.mark.slow
@pytest.mark.parametrize("option, cause", [
    ("--network=host", "host's network"), ("--pid=host", "pid namespace"),
    ("--volume=/run/docker.sock:/run/docker.sock", "socket"), ("--device=/dev/vda", "/dev/vda")])
def test_what_a_zone_cannot_have_is_refused_by_name(docker, option, cause):
    result = docker.run("docker", "run", "--rm", option, IMAGE, "true")
    assert result.code >= 125 and cause in result.stderr.decode()


@pytest.mark.slow
def test_a_mesh_can_redirect_by_owner(docker):
    """The rules that Istio's init container makes, here with dom0's iptables."""
    docker.check("docker", "run", "--rm", "--cap-add=NET_ADMIN", "-v", "/usr:/host/usr:ro", IMAGE,
                 "sh", "-ec", """
        ln -s usr/lib usr/lib64 /host; nat="chroot /host /usr/sbin/iptables-nft -t nat -A OUTPUT"
        $nat -m owner --uid-owner 65534 -j RETURN; $nat -p tcp -j REDIRECT --to-ports 15001
        echo proxy > /tmp/index.html; httpd -p 15001 -h /tmp
        wget -qO- 127.0.0.1:80 | grep proxy
        su -s /bin/sh nobody -c 'wget -qO- 127.0.0.1:80' 2>&1 | grep refused""")


@pytest.mark.slow
def test_a_runtime_of_the_operators_brings_rules_and_an_images_labels_none(docker):
    with mock_internet.running(docker):
        serve(docker, "ruled", "--runtime", "alcove-ruled", "-p", "127.0.0.1:8080:80",
              "--label", "io.alcove.allow=b.test")
        assert inside(docker, "ruled", "wget -qO- a.test; ! wget -qO- b.test") == "hello"
        assert "alcove" in docker.sh("curl -sS 127.0.0.1:8080")


def services_root():
    """Debian's PostgreSQL and Redis, and BusyBox for its web server."""
    debian = images.only_layer(images.debian_with(*SERVER_PACKAGES, without=QUERY_COMPILER))
    root = io.BytesIO()
    with tarfile.open(fileobj=io.BytesIO(debian)) as whole, tarfile.open(
            fileobj=root, mode="w") as kept:
        for member in whole:
            if not member.name.removeprefix("./").startswith(BALLAST):
                kept.addfile(member, whole.extractfile(member) if member.isfile() else None)
        images.add_entry(kept, "usr/bin/busybox", images.BUSYBOX.read_bytes(), mode=0o755)
    return root.getvalue()


@pytest.mark.slow
def test_compose_keeps_a_shops_data_across_down_and_up(docker):
    def compose(*arguments):
        docker.check("env", "-C", FOLDER, "COMPOSE_HTTP_TIMEOUT=600", "docker-compose", *arguments,
                     timeout=PATIENCE)

    def visit():
        docker.wait_for("[ $(docker ps -qf health=healthy | wc -l) = 3 ]")
        return docker.sh("curl -sS 127.0.0.1:8080/cgi-bin/visit")

    docker.check("docker", "import", "-c", "ENV PATH=/usr/lib/postgresql/15/bin:/usr/bin", "-",
                 "services", stdin=services_root(), timeout=PATIENCE)
    for file in filter(Path.is_file, SHOP.rglob("*")):
        docker.put(file, f"{FOLDER}/{file.relative_to(SHOP)}")
    compose("up", "-d")
    assert [visit(), visit()] == ["1 in all, 1 since the start", "2 in all, 2 since the start"]
    assert len(ask(docker, "ps", "--json")) == 3
    compose("down")
    assert docker.sh("alcove ps -aq") == ""
    compose("up", "-d")
    assert visit() == "3 in all, 1 since the start"
    compose("down", "--rmi", "all")
