"""alcove cp, to and from zones that run and zones that do not."""
import pytest

import zones
from agent_checks import assert_refused
from alcove_lab import images
from imaging.making import CAP_NET_RAW, file, hard_link, symlink, tar, xattrs

DESCRIBE = "find * -printf '%p %y %m %l\\n' | sort; find * -type f | sort | xargs md5sum"

MAKE_RICH_TREE = f"""
import os, stat, sys
os.chdir(sys.argv[1])
os.makedirs("rich/sub")
os.mknod("rich/one")
os.link("rich/one", "rich/sub/two")
os.mknod("rich/sock\\x1b[2J", stat.S_IFSOCK)
os.setxattr("rich/one", "user.note", b"kept")
os.setxattr("rich/one", "security.capability", {CAP_NET_RAW!r})
"""

READ_RICH_TREE = """
import os, sys
os.chdir(sys.argv[1])
print({key: os.getxattr("one", key) for key in os.listxattr("one")},
      os.path.samefile("one", "sub/two"))
"""


def attributes_and_links(lab, path):
    return lab.check("python3", "-c", READ_RICH_TREE, path).text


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


def test_hard_links_and_attributes_go_in_and_come_back(lab, zone, folder):
    lab.check("python3", "-c", MAKE_RICH_TREE, folder)
    assert lab.check("alcove", "cp", f"{folder}/rich", "files:/var").stderr == (
        b"alcove: rich/sock\\u001b[2J: a socket was left out\n")
    zone.sh("[ /var/rich/one -ef /var/rich/sub/two ]")
    said = lab.check("alcove", "cp", "files:/var/rich", f"{folder}/back").stderr
    assert b"security.capability does not leave a zone" in said and said.count(b"\n") == 1
    assert attributes_and_links(lab, f"{folder}/back") == "{'user.note': b'kept'} True"


def test_a_new_volume_gets_the_images_hard_links_and_attributes(lab, folder):
    attributes = xattrs({"user.note": b"kept", "security.capability": CAP_NET_RAW})
    layer = tar(file("rich/one", pax_headers=attributes), hard_link("rich/sub/two", "rich/one"),
                symlink("rich/link", "one"))
    lab.check("alcove", "image", "load", "-t", "rich", stdin=images.busybox_with(layer))
    try:
        with zones.named(lab, "seeded"):
            lab.check("alcove", "run", "--name", "seeded", "-v", "rich:/rich", "rich", "true")
            said = lab.check("alcove", "cp", "seeded:/rich", folder).stderr
    finally:
        lab.sh("alcove volume rm -f rich; alcove image rm rich")
    assert b"security.capability does not leave a zone" in said and said.count(b"\n") == 1
    assert attributes_and_links(lab, f"{folder}/rich") == "{'user.note': b'kept'} True"


def test_a_file_name_cannot_steer_the_terminal(lab, zone, folder):
    name = "\x1b]0;x\x07\u009b"
    zone.sh(f"mkdir /tmp/odd; touch '/tmp/odd/{name}'")
    lab.check("mkdir", f"{folder}/{name}")
    assert_refused(lab.run("alcove", "cp", "files:/tmp/odd/.", folder), 1,
                   r"cannot write \u001b]0;x\u0007\u009b")


def test_links_lead_no_copy_out_of_its_destination(lab, zone, folder):
    lab.sh(f"cd {folder}; mkdir outside dest; ln -s ../outside dest/planted")
    zone.sh(f"mkdir /tmp/out; cd /tmp/out; ln -s {folder}/outside up")
    lab.check("alcove", "cp", "files:/tmp/out/.", f"{folder}/dest")
    assert lab.sh(f"readlink {folder}/dest/up") == f"{folder}/outside"
    zone.sh("cd /tmp/out; rm up; mkdir planted; echo x >planted/file")
    assert_refused(lab.run("alcove", "cp", "files:/tmp/out/.", f"{folder}/dest"), 1, "planted")
    zone.sh("cd /tmp/out; rm -r planted; mkdir up; echo x >up/file")
    assert_refused(lab.run("alcove", "cp", "files:/tmp/out/.", f"{folder}/dest"), 1, "write up")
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
