"""The Python SDK against an agent. A test with @in_dom0 is sent there, and sees only PRELUDE."""
import asyncio
import inspect
import io
import os
import re
import subprocess
import sys
import time

import pytest
from pytest import raises

import alcove
import alcove.aio
import packages
import zones
from agent_checks import read_until, running
from alcove import _tree
from alcove_lab import tools

PRELUDE = """
import alcove, contextlib, os, subprocess, time, types
@contextlib.contextmanager
def raises(kind):
    caught = types.SimpleNamespace()
    try:
        yield caught
    except kind as error:
        caught.value = error
    else:
        raise AssertionError(f"no {kind}")
"""


def until(condition):
    deadline = time.monotonic() + 100
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def in_dom0(check):
    source = inspect.getsource(check).partition("@in_dom0\n")[2]
    script = f"""{PRELUDE}{"import asyncio, alcove.aio" * ("async" in source)}
{inspect.getsource(until)}{source}
{check.__name__}(alcove.Zone.connect("sdk"))"""

    def test(lab, zone):
        lab.write("/tmp/check.py", script.encode())
        result = lab.run("python3", "/tmp/check.py", timeout=300)
        assert (result.code, result.stderr.decode()) == (0, "")

    return test


@pytest.fixture(scope="module")
def zone(lab):
    with zones.started(lab, "sdk") as zone:
        yield zone


@in_dom0
def test_commands(zone):
    result = zone.run("echo $A $PWD; id -un >&2", env={"A": "é"}, cwd="/tmp", user="nobody")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "é /tmp\n", "nobody\n")
    assert zone.run(["echo", "$A; b"]).stdout == "$A; b\n"
    data = os.urandom(3_000_000)
    assert zone.run("cat", input=data).stdout_bytes == data
    assert zone.run("exit 3", input=data, check=False).exit_code == 3
    with raises(alcove.CommandError) as caught:
        zone.run("printf 'bad\\033[2J' >&2; exit 4")
    assert caught.value.result.exit_code == 4 and "bad\\x1b[2J" in str(caught.value)
    with raises(alcove.CommandTimeout):
        zone.run("sleep 701 & sleep 701", timeout=0.5)
    until(lambda: zone.run(["pgrep", "-f", "sleep 701"], check=False).exit_code)


@in_dom0
def test_output_comes_while_a_command_runs(zone):
    process = zone.start("printf 'a\\303'; read x; printf '\\251%s' $x; cat >&2", stdin=True)
    assert process.read() == ("stdout", "a")
    process.send("b\nrest")
    process.close_input()
    heard = []
    assert process.wait(on_stdout=heard.append).stderr == "rest" and "".join(heard) == "éb"
    process = zone.start("sleep 702 & echo began; wait")
    process.read()
    process.kill()
    assert process.wait(check=False).exit_code == 137
    until(lambda: zone.run(["pgrep", "-f", "sleep 702"], check=False).exit_code)


@in_dom0
def test_files(zone):
    zone.files.write("/a/b c/$(d)\n", "é")
    assert zone.files.read("/a/b c/$(d)\n") == "é"
    zone.run("cd /a; ln -s /etc/passwd .link; head -c 200000 /dev/urandom >big; chmod 4750 big")
    assert zone.files.list("/a") == [(".link", "link"), ("b c", "directory"), ("big", "file")]
    zone.files.download("/a", "/tmp/sdk-tree")
    assert os.stat("/tmp/sdk-tree/big").st_mode == 0o100750
    zone.files.upload("/tmp/sdk-tree", "/again")
    subprocess.run(["rm", "-r", "/tmp/sdk-tree"], check=True)
    zone.run("diff -r /a /again && test -L /again/.link")
    zone.files.remove("/a")
    for call in (zone.files.read, zone.files.list, lambda path: zone.files.download(path, "/tmp/x"),
                 lambda path: zone.files.upload("/usr/bin/bash", f"{path}/b/c")):
        with raises(alcove.FileError) as caught:
            call("/a")
        assert "No such file" in str(caught.value), caught.value


def receive_tree(source, destination, lost_bytes=0):
    wire = io.BytesIO()
    _tree.send(wire.write, bytes(source), b"top")
    wire.truncate(wire.tell() - lost_bytes)
    wire.seek(0)

    def read(count):
        if len(data := wire.read(count)) < count:
            raise EOFError
        return data

    _tree.receive(read, bytes(destination))


def test_a_download_neither_makes_its_destination_a_link_nor_follows_one(tmp_path):
    private, link, tree = tmp_path / "private", tmp_path / "link", tmp_path / "tree"
    private.mkdir()
    tree.mkdir()
    (tree / "key").write_text("the zone's")
    link.symlink_to(private)
    with raises(alcove.FileError, match="symbolic link"):
        receive_tree(link, tmp_path / "planted")
    with raises(OSError):
        receive_tree(tree, link)
    receive_tree(tree / "key", link)
    assert not link.is_symlink() and not os.listdir(private)
    assert sorted(os.listdir(tmp_path)) == ["link", "private", "tree"]


def test_a_download_that_is_cut_short_leaves_the_old_file(tmp_path):
    (tmp_path / "new").write_text("new")
    (tmp_path / "old").write_text("old")
    with raises(EOFError):
        receive_tree(tmp_path / "new", tmp_path / "old", lost_bytes=1)
    assert (tmp_path / "old").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["new", "old"]


@in_dom0
def test_errors_carry_the_remedy(zone):
    with raises(alcove.CommandError) as caught:
        zone.run("wget -q http://a.test")
    assert "zone.allow('a.test')" in caught.value.remedy
    zone.allow(zone.denials()[-1].rule)
    assert zone.rules() == ["a.test"]
    zone.revoke("a.test")
    assert zone.rules() == []
    with raises(alcove.NameTaken):
        alcove.Zone.create("busybox", name="sdk")
    with raises(alcove.NotFound) as caught:
        alcove.Zone.connect("nothing")
    assert caught.value.remedy
    with raises(alcove.AlcoveError):
        alcove.Zone.create("busybox", name="stillborn", command=["nothing"])
    assert "stillborn" not in [each["name"] for each in zone.host.zones()]


@pytest.mark.slow
@in_dom0
def test_pending_questions(zone):
    with alcove.Zone.create("busybox", ask=100) as asker:
        for host, answer in ("a.test", asker.deny), ("b.test", asker.allow):
            process = asker.start(f"wget -q http://{host}")
            [question] = until(asker.pending)
            assert question.host == host
            answer(question.rule)
            assert asker.pending() == []
            process.close()
        assert asker.rules() == [question.rule]


@pytest.mark.slow
@in_dom0
def test_secrets_forks_and_snapshots(zone):
    host, before = zone.host, len(zone.host.zones())
    host.set_secret("SDK_KEY", "the-real-value-0123456789", "a.test")
    with alcove.Zone.create("busybox", secrets="SDK_KEY", memory="256m") as first:
        assert first.run("echo ${SDK_KEY:?}").stdout.strip() != "the-real-value-0123456789"
        first.files.write("/note", "early")
        first.snapshot("sdk")
        first.files.write("/note", "late")
        one, two = first.forks(2)
        one.close()
        with two, alcove.Zone.restore("sdk") as restored:
            assert (two.files.read("/note"), restored.files.read("/note")) == ("late", "early")
    host.remove_snapshot("sdk")
    host.remove_secret("SDK_KEY")
    assert len(host.zones()) == before


@pytest.mark.slow
@in_dom0
def test_review(zone):
    tree = "/tmp/sdk-review"
    subprocess.run(["install", "-d", "-m777", tree], check=True)
    with alcove.Zone.create("busybox", volumes=[f"{tree}:/src:review"], cwd="/src") as coder:
        coder.run("echo new >a; touch b c")
        assert [each[:2] for each in coder.changes()] == [("A", f"{tree}/{x}") for x in "abc"]
        assert b"+new" in coder.patch()
        coder.apply("/src/a")
        coder.discard("/src/b")
    assert os.listdir(tree) == ["a"] and coder.inspect()["state"] == "shutoff"
    coder.files.download("/src/c", f"{tree}/c")
    subprocess.run(f"echo mine >{tree}/c", shell=True, check=True)
    with raises(alcove.WrongState) as caught:
        coder.apply()
    assert f"{tree}/c" in caught.value.message
    coder.remove()
    subprocess.run(["rm", "-r", tree], check=True)


@in_dom0
def test_asyncio(zone):
    async def main():
        async with await alcove.aio.Zone.create("busybox") as own:
            await asyncio.gather(own.run("until [ -e /go ]; do sleep 0.1; done"),
                                 own.files.write("/go", ""))
            heard = asyncio.Queue()
            task = asyncio.create_task(own.run("sleep 703 & echo began; wait", on_stdout=heard.put))
            assert await heard.get() == "began\n"
            task.cancel()
            with raises(asyncio.CancelledError):
                await task
            await own.run("while pgrep -f 'sleep 70[3]'; do sleep 0.1; done", timeout=100)
        assert own.id not in [each["id"] for each in await own.host.zones()]

    asyncio.run(main())


def test_a_program_that_is_killed_leaves_only_what_it_detached(lab):
    program = """import alcove, os
kept = alcove.Zone.create("busybox", name="sdk-kept")
lost = kept.fork(name="sdk-lost")
kept.detach()
print("ready", flush=True)
input()
os.kill(os.getpid(), 9)"""
    with zones.named(lab, "sdk-kept") as kept, running(lab, "python3", "-c", program) as process:
        read_until(process, b"ready\n")
        lab.check("alcove", "inspect", "sdk-lost")
        process.stdin.write(b"\n")
        lab.wait_for("! alcove inspect sdk-lost")
        assert kept.inspect()["state"] == "running"


def install_from_wheel(build, folder):
    packages.make(build, "wheel")
    return install_with_pip(folder, *(build / "wheel").glob("*.whl"))


def install_from_git(build, folder):
    """From a repository of the files as they are now, which may not be committed yet."""
    tools.run("cp", "-r", "--parents", packages.SOURCE / "dom0-agent/sdk", folder)
    top = folder / packages.SOURCE.relative_to("/")
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "SDK"]:
        tools.run("git", "-C", top, "-c", "user.name=test", "-c", "user.email=t@a.test", *words)
    return install_with_pip(folder, f"git+file://{top}#subdirectory=dom0-agent/sdk")


def install_with_pip(folder, source):
    tools.run(sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--target",
              folder / "site", source)
    return tools.run("tar", "-cC", folder / "site", "."), "mkdir site; tar -xC site"


def install_from_package(build, folder):
    return (packages.built(build)["python3-alcove"].read_bytes(),
            "cat >sdk.deb; dpkg -i sdk.deb")


@pytest.mark.slow
@pytest.mark.parametrize("install", [install_from_wheel, install_from_git, install_from_package])
def test_the_readmes_example_runs_once_installed(lab, build, tmp_path, install):
    readme = (packages.SOURCE / "README.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    expected = re.findall(r"print.*  # (.*)", example)
    data, unpack = install(build, tmp_path)
    lab.sh("mkdir /tmp/example; mv /usr/lib/python3/dist-packages/alcove /tmp/example/the-labs")
    try:
        assert b"No module" in lab.run("python3", "-c", "import alcove").stderr
        lab.sh(f"cd /tmp/example; {unpack}", stdin=data)
        output = lab.sh("cd /tmp/example; PYTHONPATH=site python3 -", stdin=example.encode())
        assert expected and output.splitlines() == expected
    finally:
        lab.sh("""dpkg -P python3-alcove; cd /tmp/example; mkdir -p /usr/lib/python3/dist-packages
            mv the-labs /usr/lib/python3/dist-packages/alcove; rm -r /tmp/example""")
