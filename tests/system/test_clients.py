"""What the CLI and the SDK do about ssh, and the SDK about a zone's bytes. These need no lab."""
import contextlib
import inspect
import io
import json
import os
import random
import socket
import stat
import subprocess
import sys

import pytest

import alcove
import alcove.aio
import packages
from alcove import _tree, _wire
from test_cli import agent_that_says

SDK = packages.SOURCE / "dom0-agent/sdk"


@pytest.fixture(params=["cli", "sdk"])
def list_zones(request, build, tmp_path):
    """Through an ssh that notes its words, and then runs a script."""
    def run(address, script):
        (tmp_path / "ssh").write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/words\n{script}\n')
        (tmp_path / "ssh").chmod(0o755)
        command = {"cli": ["alcove", "ps", "--json"],
                   "sdk": [sys.executable, "-c", "import alcove; print(alcove.Host().zones())"]}
        return subprocess.run(command[request.param], text=True, capture_output=True, timeout=60,
                              env={"PATH": f"{tmp_path}:{build}/bin:{os.defpath}",
                                   "PYTHONPATH": SDK, "ALCOVE_HOST": address,
                                   "ALCOVE_SOCKET": tmp_path / "agent"})

    return run


@pytest.mark.parametrize("address, words", [
    ("ssh://box", "-- box"), ("ssh://me@[fd00::1]:2222/", "-l me -p 2222 -- fd00::1")])
def test_a_call_gets_past_what_a_login_prints(list_zones, tmp_path, address, words):
    with agent_that_says(tmp_path / "agent", {"result": {"zones": [{"name": "far"}]}}):
        assert "far" in list_zones(address, "printf 'Hello\\n{'; exec alcove dial").stdout
    assert (tmp_path / "words").read_text().endswith(f"ControlPersist=60 {words} alcove dial\n")


@pytest.mark.parametrize("address", [
    "box", "tcp://box", "ssh://", "ssh://-oProxyCommand=id", "ssh://-l@box", "ssh://a b",
    "ssh://$(id)", "ssh://me:hunter2@box", "ssh://box:0", "ssh://box:65536", "ssh://box/path"])
def test_a_bad_address_never_reaches_ssh(list_zones, tmp_path, address):
    result = list_zones(address, "")
    assert result.returncode == 1 and "ssh://[USER@]HOST" in result.stderr
    assert "hunter2" not in result.stderr and not (tmp_path / "words").exists()


@pytest.mark.parametrize("script, cause", [
    ("printf 'No route\\033[2J' >&2; exit 255", "No route"),
    ("exec alcove dial", "is alcove-agent running"),
    ("read line; echo '{\"relay\":1}'; read line", "was lost")])
def test_a_failure_is_explained_and_not_tried_again(list_zones, tmp_path, script, cause):
    result = list_zones("ssh://box", script)
    assert result.returncode == 1 and cause in result.stderr and "\x1b" not in result.stderr
    assert len((tmp_path / "words").read_text().splitlines()) == 1


def test_the_relay_runs_only_the_verbs_that_need_the_host(build):
    with subprocess.Popen([build / "bin/alcove", "dial"], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as relay:
        print('{"carry":"verb"}', json.dumps(["cp", "--help"]), sep="\n", file=relay.stdin,
              flush=True)
        assert relay.wait(timeout=60) == 1 and "no such verb" in relay.stderr.read()


def test_the_sdk_has_the_products_version(build):
    version = subprocess.check_output([build / "bin/alcove", "version"], text=True,
                                      env={"ALCOVE_SOCKET": "/nonexistent"})
    assert version.startswith(f"alcove {alcove.__version__} ")


@pytest.mark.parametrize("name", ["Zone", "Files", "Process", "Host"])
def test_the_asyncio_form_has_every_method(name):
    plain, twin = getattr(alcove, name), getattr(alcove.aio, name)
    for method in (each for each in vars(plain) if not each.startswith("_")):
        assert inspect.iscoroutinefunction(getattr(twin, method))
        assert inspect.unwrap(getattr(twin, method)) is getattr(plain, method)


@pytest.mark.slow
def test_a_type_checker_sees_through_the_asyncio_form(tmp_path):
    program = """import alcove.aio
async def main() -> None:
    zone = await (await alcove.aio.Zone.create("busybox", cpus="two")).fork()
    (await zone.run("true", timeot=1)).stdout + 1"""
    report = subprocess.run([sys.executable, "-m", "mypy", "--strict", "-c", program], text=True,
                            capture_output=True, cwd=tmp_path, env={"MYPYPATH": SDK}).stdout
    assert report.count(": error:") == 3, report
    assert all(word in report for word in ('"cpus"', '"timeot"', '("str" and "int")')), report


def entry(mode, name, contents=b""):
    return _tree.ENTRY.pack(mode, len(name), len(contents), 0, 0) + name + contents


def folder(name, *entries):
    return entry(stat.S_IFDIR | 0o755, name) + b"".join(entries) + bytes(_tree.ENTRY.size)


def receive(data, destination):
    source = io.BytesIO(data)

    def read(count):
        if len(taken := source.read(count)) < count:
            raise alcove.FileError("cut short")
        return taken

    _tree.receive(read, bytes(destination))


def damaged(data, generator):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        data[generator.randrange(len(data))] = generator.choice(b"\0\1\2./\xff\x41\x81\xa1")
    return bytes(data)


def test_no_tree_leaves_its_destination(tmp_path):
    outside, file = tmp_path / "outside", entry(stat.S_IFREG | 0o4755, b"file", b"theirs")
    outside.mkdir()
    (outside / "file").write_text("mine")
    links = entry(stat.S_IFLNK, b"way", bytes(outside)), entry(stat.S_IFLNK, b"file",
                                                               bytes(outside / "file"))
    trees = [_tree.VERSION + folder(b"../outside", *entries) for entries in (
        [*links, file], [*links, folder(b"way", file)], [folder(b"..", folder(b"outside", file))],
        [entry(stat.S_IFREG, b"../outside/file")], [entry(stat.S_IFCHR, b"device")])]
    receive(trees[0], tmp_path / "sound")
    assert (tmp_path / "sound/file").lstat().st_mode == stat.S_IFREG | 0o755
    generator = random.Random(0)
    for number, tree in enumerate(trees + [damaged(each, generator) for each in trees * 200]):
        with contextlib.suppress(alcove.FileError, OSError):
            receive(tree, tmp_path / str(number))
            assert number not in range(1, len(trees))
        assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("file", "mine")]


def test_a_damaged_reply_or_stream_is_an_error_of_the_sdks():
    sound = (b'{"result":{"process":2}}\n' + _wire.HEADER.pack(1, 2) + b"hi" +
             _wire.HEADER.pack(3, _wire.ENDING.size) + _wire.ENDING.pack(1, 0, b""))
    generator, failures = random.Random(0), 0
    for _ in range(500):
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(damaged(sound[:50], generator) + sound[50:])
        with _wire.Connection(ours) as connection:
            try:
                connection.read_result()
                while (frame := connection.read_frame())[0] != _wire.EXIT:
                    pass
                _wire.Ending.parse(frame[1])
            except alcove.ConnectionLost:
                failures += 1
    assert 0 < failures < 500
