"""alcove cp, to and from zones that run and zones that do not."""
import pytest

import zones
from agent_checks import assert_refused

DESCRIBE = "find * -printf '%p %y %m %l\\n' | sort; find * -type f | sort | xargs md5sum"


@pytest.fixture(scope="module")
def zone(lab):
    with zones.started(lab, "files", "-u", "nobody", "--cap-drop", "ALL") as zone:
        yield zone


@pytest.fixture
def folder(lab):
    path = lab.sh("mktemp -d")
    yield path
    lab.check("rm", "-r", path)


def test_a_tree_goes_in_and_comes_back(lab, zone, folder):
    lab.sh(f"""cd {folder}; mkdir -p tree/sub; head -c 300000 /dev/urandom >tree/sub/big
               install -m 700 /dev/null tree/private; ln -s sub/big tree/link
               alcove cp tree files:/var; alcove cp files:/var/tree back""")
    assert lab.sh(f"cd {folder}/back; {DESCRIBE}") == lab.sh(f"cd {folder}/tree; {DESCRIBE}")


def test_links_lead_no_copy_out_of_its_destination(lab, zone, folder):
    lab.sh(f"cd {folder}; mkdir outside dest; ln -s ../outside dest/planted")
    zone.sh(f"mkdir /tmp/out; cd /tmp/out; ln -s {folder}/outside up")
    lab.check("alcove", "cp", "files:/tmp/out/.", f"{folder}/dest")
    assert lab.sh(f"readlink {folder}/dest/up") == f"{folder}/outside"
    zone.sh("cd /tmp/out; rm up; mkdir planted; echo x >planted/file")
    lab.run("alcove", "cp", "files:/tmp/out/.", f"{folder}/dest")
    zone.sh("cd /tmp/out; rm -r planted; mkdir up; echo x >up/file")
    lab.run("alcove", "cp", "files:/tmp/out/.", f"{folder}/dest")
    assert lab.sh(f"ls -A {folder}/outside") == ""


@pytest.mark.parametrize("source, destination, cause", [
    ("files:/nosuch", "/tmp", "/nosuch"), ("/nosuch", "files:/", "/nosuch"),
    ("files:/etc", "/no/such", "/no/such"), ("/etc", "/tmp", "ZONE:PATH"),
    ("nosuch:/etc", "/tmp", "no such zone"), ("files:/etc", "-", "not supported")])
def test_a_copy_that_cannot_be_made_is_refused(lab, zone, source, destination, cause):
    assert_refused(lab.run("alcove", "cp", source, destination), 1, cause)


def test_a_stopped_zone_takes_and_gives_files_and_stays_as_it_was(lab, folder):
    lab.write(f"{folder}/job", b"echo result >/out; echo said; exit 6")
    with zones.named(lab, "job") as zone:
        lab.check("alcove", "create", "--name", "job", "busybox", "sh", "/job")
        lab.check("alcove", "cp", f"{folder}/job", "job:/")
        assert zone.inspect()["state"] == "created"
        assert lab.run("alcove", "start", "-a", "job").code == 6
        before = zone.inspect()
        assert lab.sh(f"alcove cp job:/out {folder}; cat {folder}/out") == "result"
        assert zone.inspect() == before
        assert lab.check("alcove", "logs", "job").text == "said"
