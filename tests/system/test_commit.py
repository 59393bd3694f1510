"""alcove commit, tag and save, with real zones. test_image_export.py has the store's side."""
import io
import json
import tarfile

import pytest

import zones
from agent_checks import assert_refused, leaving_nothing
from alcove_lab import engines, images
from imaging.making import CAP_NET_RAW, file, folder, hard_link, symlink, tar, xattrs

BUNDLE = "etc/ssl/certs/ca-certificates.crt"
LAYER = tar(
    *(file(f"w/{name}", name.encode()) for name in
      ("gone", "tree/a", "again/old", "moved/sub/kept", "moved/lost", "far/inner/x", "to-folder")),
    hard_link("w/moved/twin", "w/moved/sub/kept"), folder("w/to-file"),
    file("w/ping", b"p", pax_headers=xattrs({"security.capability": CAP_NET_RAW})),
    file(BUNDLE, b"the image's roots\n"), folder("etc/apt"), file("etc/hosts", b"the image's"),
    file("w/covered/own", b"1"), symlink("through", "w"))
WORK = """cd /w; rm -r gone tree again moved/lost to-folder to-file
    mkdir again to-folder
    echo new | tee again/new to-file moved/added covered/in /vol/in >/dev/null
    mv moved renamed; mv far/inner renamed/sub/; touch ping
    head -c 300000 /dev/urandom >big; ln big big2; chown 12:34 big; chmod 4750 big
    ln -s nowhere link; mkfifo pipe; mkdir -p $(seq -s/ 1000 1040)
    cd /etc/ssl/certs; echo 'an added root' >>ca-certificates.crt; cp /run/alcove/zone-ca.pem /w/ca
    ln -s /usr/local/share/ca-certificates/alcove-zone.crt alcove-zone.pem
    ln -s alcove-zone.pem 1.0
    cd /etc; mv ssl ssl2; mv ssl2 ssl; mv /usr/local/share /usr/local/moved"""
DESCRIBE = """cd /w; find . ! -path './covered*' ! -name ca ! -type d | sort |
                  xargs stat -c '%N %F %a %u %g %s %Y %h'
    find . -type d | sort; find . -type f ! -path './covered*' ! -name ca | sort | xargs md5sum"""


def unpack(saved):
    """The config, and the only layer's entries and contents by name."""
    outer = tarfile.open(fileobj=io.BytesIO(saved))
    [item] = json.load(outer.extractfile("manifest.json"))
    layer = tarfile.open(fileobj=outer.extractfile(*item["Layers"]))
    return json.load(outer.extractfile(item["Config"])), {
        each.name: (each, layer.extractfile(each).read() if each.isfile() else None)
        for each in layer}


@pytest.fixture
def base(lab):
    lab.check("alcove", "image", "load", "-t", "base", stdin=images.busybox_with(LAYER))
    lab.check("alcove", "secret", "set", "KEY", "--host", "a.test", stdin=b"a-real-value")
    yield "base"
    lab.run("alcove", "image", "rm", "base", "made", "made:stopped", "made:2")
    lab.sh("alcove secret rm -f KEY; alcove image prune; rm -rf /var/tmp/commit")


def test_a_zone_becomes_an_image_running_or_stopped(lab, base):
    lab.sh("mkdir /var/tmp/commit")
    options = ("--secret", "KEY", "-e", "A=1", "-w", "/w", "-l", "k=v", "--tmpfs",
               "/through/covered", "-v", "/var/tmp/commit:/vol")
    with zones.started(lab, "source", *options, image=base) as zone:
        zone.sh(WORK)
        expected = zone.sh(DESCRIBE)
        ca = zone.sh("sed -n 3p /run/alcove/zone-ca.pem").encode()
        digest = lab.check("alcove", "commit", "-a", "Ada", "-m", "why", "-c", "ENV B=hunter$A",
                           "source", "made").text
        assert zone.sh("touch /w/.wh.odd; echo thawed") == "thawed"
        assert_refused(lab.run("alcove", "commit", "source", "made"), 1, "/w/.wh.odd, whose name")
        assert_refused(lab.run("alcove", "commit", "-c", "RUN x", "source"), 1, "'RUN'")
        zone.sh("rm /w/.wh.odd")
        assert "hunter" not in json.dumps(zone.audit("command"))
        lab.check("alcove", "stop", "source")
        with leaving_nothing(lab):
            assert_refused(lab.run("alcove", "commit", "source", "Bad"), 1, "lower-case")
        lab.check("alcove", "commit", "source", "made:stopped")
        assert zone.inspect()["state"] == "shutoff"
    lab.sh(f"alcove tag {digest} made:2; alcove save -o /var/tmp/commit/made.tar made:2")
    saved = lab.check("cat", "/var/tmp/commit/made.tar").stdout
    config, files = unpack(saved)
    settings = config["config"]
    assert (config["author"], settings["Cmd"], settings["WorkingDir"], settings["Labels"]) == (
        "Ada", zones.IDLE, "/w", {"k": "v"})
    assert [each for each in settings["Env"] if "PATH" not in each] == ["A=1", "B=hunter1"]
    assert ca not in saved and b"alcove-placeholder" not in saved
    assert (files[BUNDLE][1], files["etc/hosts"][1]) == (
        b"the image's roots\nan added root\n", b"the image's")
    assert not {"etc/hostname", "etc/resolv.conf", "etc/mtab", "vol", "w/covered/in", "w/ca",
                "etc/ssl/certs/1.0"} & set(files)
    assert "w/covered/own" in files and not [name for name in files if "alcove" in name]
    assert "SCHILY.xattr.security.capability" in files["w/ping"][0].pax_headers
    stopped = unpack(lab.check("alcove", "save", "made:stopped").stdout)[1]
    assert {name: data for name, (_, data) in stopped.items()} == {
        name: data for name, (_, data) in files.items()}
    assert lab.check("alcove", "run", "--rm", "made", "sh", "-ec", DESCRIBE).text == expected


def test_a_failed_save_leaves_the_file_alone(lab):
    lab.sh("mkdir /tmp/saves; echo old >/tmp/saves/x")
    assert_refused(lab.run("alcove", "save", "-o", "/tmp/saves/x", "nosuch"), 1, "no such image")
    assert lab.sh("ls -A /tmp/saves; cat /tmp/saves/x; rm -r /tmp/saves").split() == ["x", "old"]
    with lab.popen("alcove", "save", "busybox", terminal=True) as process:
        assert b"not for a terminal" in process.communicate(timeout=120)[0]


@pytest.mark.slow
def test_podman_runs_a_committed_image(engine_lab):
    engines.prepare_podman(engine_lab)
    script = """test -e /made && exec echo $(cat /made) $A $PWD /bin/v[i]
                echo built >/made; rm /bin/vi"""
    with zones.named(engine_lab, "source"):
        engine_lab.check("alcove", "run", "--name", "source", "-e", "A=1", "-w", "/srv", "busybox",
                         "sh", "-c", script)
        engine_lab.sh("alcove commit source made; alcove save made | podman load")
    try:
        assert engine_lab.sh("podman --runtime runc run --rm --network none --pull never "
                             "docker.io/library/made") == "built 1 /srv /bin/v[i]"
    finally:
        engine_lab.sh("podman rmi made; alcove rmi made")
