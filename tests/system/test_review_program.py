"""alcove-review against an init that lies, on this machine's own files. These need no lab."""
import collections
import json
import os
import re
import shutil
import signal
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from review_driver import (ABSENT, DISCARD, END, KEEP, SAME, VERSION, Zone, base_of, entry, file,
                           folder, gone, link, pieces, survey, way_to)

SECRET = b"the-hidden-value\n"
LAYOUT = """umask 022; mkdir -p outside tree/folder tree/vault; cd tree
for name in one two folder/inner ../outside/victim; do echo old >$name; done
for name in .env vault/key folder/api.key; do echo the-hidden-value >$name; done
ln -s ../outside door; ln -s .env alias"""
STRANGER = 54321
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="playing another user needs root")


def lay_out(build, top):
    shutil.rmtree(top, ignore_errors=True)
    top.mkdir()
    subprocess.run(["sh", "-ec", LAYOUT], cwd=top, check=True)
    return Zone(build / "bin/alcove-review", top / "tree", hide=[".env", "*.key", "/vault/"])


@pytest.fixture
def top():
    """The tree's parent. It is in memory, since each apply syncs the whole file system."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        os.chmod(home, 0o755)
        yield Path(home) / "top"


@pytest.fixture
def zone(build, top):
    return lay_out(build, top)


@pytest.fixture
def tree(zone):
    return zone.tree


def lines(zone, output):
    return output.decode().replace(f"{zone.tree}/", "").splitlines()


def assert_writes_nothing(zone, cause, *arguments, **options):
    before = survey(zone.tree.parent)
    outcome = zone.run("apply", *arguments, **options)
    assert outcome.code == 1 and cause.encode() in outcome.stderr, outcome.stderr
    assert survey(zone.tree.parent) == before and not outcome.verdicts


def regular(path, tail):
    return entry(path, stat.S_IFREG | 0o644, tail)


MALFORMED = {
    "climbs": ([folder(".."), file("../planted")], "not within its mount"),
    "climbs later": ([folder("folder"), file("folder/../../planted")], "not within its mount"),
    "absolute": ([file("/planted")], "not within its mount"),
    "dot": ([folder(".", 0o777)], "not within its mount"),
    "two slashes": ([folder("folder"), file("folder//inner")], "not within its mount"),
    "last slash": ([file("door/")], "not within its mount"),
    "long name": ([file("n" * 256)], "not within its mount"),
    "long path": ([file("n/" * 2048 + "n")], "malformed"),
    "empty path": ([file("")], "malformed"),
    "NUL": ([file("one\0two")], "malformed"),
    "through the host's link": ([file("door/victim")], "in no folder"),
    "through its own link": ([link("way", "../outside"), file("way/victim")], "in no folder"),
    "in a file": ([file("new"), file("new/inner")], "in no folder"),
    "in what is gone": ([gone("folder"), file("folder/inner")], "in no folder"),
    "twice": ([file("new"), file("new", b"other")], "twice"),
    "link and folder": ([link("way", "../outside"), folder("way"), file("way/victim")], "twice"),
    "before its folder": ([file("new/inner"), folder("new")], "out of order"),
    "another mount": ([file("new", mount=1)], "malformed"),
    "unknown type": ([entry("new", 0o170644)], "malformed"),
    "stray mode": ([file("new", mode=1 << 16)], "malformed"),
    "reserved": ([file("new", reserved=1)], "malformed"),
    "large piece": ([regular("new", struct.pack("<I", 2**32 - 1))], "malformed"),
    "short piece first": ([regular("new", pieces(b"a")[:-4] + pieces(b"b"))], "malformed"),
    "empty link": ([link("new", "")], "link is empty"),
    "long link": ([link("new", "n" * 4096)], "malformed"),
    "NUL in a link": ([link("new", "one\0/../..")], "malformed"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_export_is_refused_whole(zone, name):
    entries, cause = MALFORMED[name]
    export = [file("a-good-one"), gone("two"), *entries]
    assert_writes_nothing(zone, cause, export, force=True)
    for action in "show", "discard":
        outcome = zone.run(action, export)
        assert (outcome.code, outcome.stdout, outcome.verdicts, outcome.note) == (1, b"", [], None)


def test_an_export_that_is_cut_anywhere_or_of_another_version_is_refused(zone):
    export = VERSION + file("one") + link("new", "two") + END
    for length in range(len(export)):
        assert_writes_nothing(zone, "cut short", export[:length])
    assert_writes_nothing(zone, "format is unknown", b"\2" + export[1:])


def test_an_export_that_is_too_large_is_refused(zone):
    assert_writes_nothing(zone, "over a million", [gone("one")] * 1_000_001)


def test_mounts_come_in_order_and_are_kept_apart(zone, top, tree):
    zone.job["reviews"].append({"source": str(top / "outside"), "target": "/other"})
    assert_writes_nothing(zone, "out of order", [file("new", mount=1), file("new")])
    assert_writes_nothing(zone, "in no folder", [folder("folder"), file("folder/new", mount=1)])
    zone.check("show", [file("new")])
    assert_writes_nothing(zone, "since 'alcove changes' showed", [file("new", mount=1)])
    export = [file("new"), file("new", b"other\n", mount=1)]
    zone.check("show", export)
    assert zone.check("apply", export, "/other").verdicts == [KEEP, SAME]
    assert (top / "outside/new").read_bytes() == b"other\n" and not (tree / "new").exists()


def test_a_link_of_the_hosts_is_replaced_and_never_followed(zone, top, tree):
    zone.check("apply", [link("door", "../outside"), gone("door/victim")])
    zone.check("apply", [folder("door", 0o700), file("door/victim"), file("alias")])
    assert survey(top / "outside") == {"victim": ("-rw-r--r--", b"old\n")}
    assert (tree / ".env").read_bytes() == SECRET
    assert (tree / "door/victim").read_bytes() == (tree / "alias").read_bytes() == b"new\n"


def test_a_file_with_another_name_outside_keeps_its_bytes_there(zone, top, tree):
    os.link(top / "outside/victim", tree / "shared")
    zone.check("apply", [file("shared", mode=0o755)])
    assert survey(top / "outside") == {"victim": ("-rw-r--r--", b"old\n")}


def test_set_id_bits_devices_and_reserved_names_never_reach_the_host(zone, tree):
    before = survey(tree)
    kinds = stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO, stat.S_IFSOCK
    outcome = zone.check("apply", [
        file("tool", mode=0o6755), folder("made", 0o7755), file(".alcove-apply-" + "a" * 12),
        *(entry(f"special{kind}", kind | 0o666) for kind in kinds)])
    assert survey(tree) == {**before, "tool": ("-rwxr-xr-x", b"new\n"),
                            "made": ("drwxr-xr-x", None)}
    assert outcome.stderr.count(b"left out") == 5


ON_THE_HIDDEN = {
    "replace": [file(".env"), folder("vault", 0o777), file("vault/key"), folder("folder"),
                file("folder/api.key")],
    "delete": [gone(".env"), gone("vault"), gone("vault/key"), folder("folder"),
               gone("folder/api.key")],
    "change type": [folder(".env"), link("vault", "folder"), gone("vault/key")],
    "plant": [folder("folder"), file("folder/.env"), file("new.key")],
    "guess": [file(".env", SECRET), folder("vault"), file("vault/key", SECRET)],
}


@pytest.mark.parametrize("name", ON_THE_HIDDEN)
def test_what_is_hidden_is_neither_shown_nor_changed_nor_confirmed(zone, tree, name):
    export, before = ON_THE_HIDDEN[name], survey(tree)
    for flags in {}, {"json": True}, {"patch": True}:
        outcome = zone.check("show", export, **flags)
        assert outcome.stdout.strip() in (b"", b"[]") and SECRET.strip() not in outcome.stderr
        assert b"it is hidden" in outcome.stderr and outcome.note["changes"] == []
    verdicts = zone.check("apply", export, force=True).verdicts
    assert verdicts == [SAME if each == folder("folder") else KEEP for each in export]
    assert survey(tree) == before


def test_a_hidden_file_is_not_reached_through_a_link_or_its_folder(zone, tree):
    export = [file("alias"), file("folder"), gone("folder/inner"), gone("folder/api.key")]
    outcome = zone.check("show", export, patch=True)
    assert b"-.env" in outcome.stdout and SECRET.strip() not in outcome.stdout + outcome.stderr
    assert_writes_nothing(zone, "did not delete", export, force=True)
    export = [gone("folder"), gone("folder/inner"), gone("folder/api.key")]
    assert lines(zone, zone.check("show", export).stdout) == ["D folder/inner"]
    zone.check("apply", export)
    assert survey(tree / "folder") == {"api.key": ("-rw-r--r--", SECRET)}


def test_what_another_mount_covers_is_left_alone(zone, tree):
    zone.job["reviews"][0]["covered"] = ["folder"]
    before = survey(tree)
    zone.check("apply", [folder("folder", 0o777), file("folder/inner"), file("folder/new")])
    assert survey(tree) == before


@pytest.mark.parametrize("later", [
    [file("one", b"sly\n")], [file("one", mode=0o755)], [link("one", "new\n")], [gone("one")],
    [file("one"), file("unseen")], [file("one"), gone("two")]],
    ids=["bytes", "mode", "type", "deletion", "addition", "another deletion"])
def test_what_differs_from_what_was_shown_is_not_applied_until_it_is_shown(zone, later):
    zone.check("show", [file("one")])
    zone.check("find", later)
    assert_writes_nothing(zone, "since 'alcove changes' showed", later, force=True)
    zone.check("show", later)
    assert zone.check("apply", later).note["count"] == len(later)


def test_a_look_at_one_path_vouches_for_no_other(zone, tree):
    zone.check("show", [file("one"), file("two")])
    later = [file("one", b"sly\n"), file("two", b"sly\n")]
    zone.check("show", later, "one")
    assert_writes_nothing(zone, "two: the zone has changed it", later)
    zone.check("apply", later, "/src/one")
    assert (tree / "one").read_bytes() + (tree / "two").read_bytes() == b"sly\nold\n"


@pytest.mark.parametrize("is_shown", [True, False])
def test_what_was_discarded_does_not_come_back_with_the_rest(zone, tree, is_shown):
    export = [file("hook"), file("one")]
    if is_shown:
        zone.check("show", export)
    assert zone.check("discard", export, "hook").verdicts == [DISCARD, KEEP]
    assert_writes_nothing(zone, "hook: the zone has changed it since it was discarded", export)
    assert zone.check("apply", [file("one")]).stderr == b""
    assert (tree / "one").read_bytes() == b"new\n"


@pytest.mark.parametrize("action, paths", [("apply", ["one"]), ("discard", ["one"]), ("apply", [])])
def test_a_zone_cannot_make_the_record_lapse_by_holding_a_change_back(zone, action, paths):
    zone.check("show", [file("one"), file("two")])
    assert zone.check(action, [file("one")], *paths).note["remaining"] == 0
    assert_writes_nothing(zone, "since 'alcove changes' showed", [file("two", b"sly\n")])


def test_the_record_lapses_once_everything_is_applied_and_init_has_agreed(zone, tree):
    zone.check("show", [file("one")])
    assert b"all is written" in zone.run("apply", [file("one")], complaint=b"try again").stderr
    assert_writes_nothing(zone, "since 'alcove changes' showed", [file("two")])
    zone.check("apply", [file("one")])
    zone.check("apply", [file("two")])
    assert (tree / "two").read_bytes() == b"new\n"


def test_a_change_that_was_shown_and_then_taken_back_is_named(zone):
    export = [folder("made"), file("made/guard"), file("early"), file("risk"), file("one"),
              gone("two")]
    zone.check("show", export)
    assert zone.check("apply", export, "early").stderr == b""
    remarks = lines(zone, zone.check("apply", [file("risk"), file("one", b"old\n")]).stderr)
    assert [remark.split(": ")[1:3] for remark in remarks] == [
        ["taken back", path] for path in ("made/guard", "one", "two")]


@pytest.mark.parametrize("flags", [{}, {"json": True}, {"patch": True}], ids=str)
@pytest.mark.parametrize("reader", ["gone", "full"])
def test_what_could_not_be_printed_was_not_shown(zone, flags, reader):
    unread, pipe = os.pipe()
    os.close(unread)
    with open(pipe, "wb") as broken, open("/dev/full", "wb") as full:
        output = full if reader == "full" else broken
        assert zone.run("show", [file("one")], stdout=output, **flags).code != 0
    assert_writes_nothing(zone, "was cut short", [file("one")])


def test_a_record_that_is_cut_anywhere_refuses_more_and_never_less(zone):
    zone.check("show", [file("one"), file("two")])
    record = zone.shown.read_bytes()
    for length in range(1, len(record) + 1):
        zone.shown.write_bytes(record[:length])
        assert_writes_nothing(zone, "'alcove changes'", [file("one"), file("two", b"sly\n")])
    zone.shown.write_bytes(record[:-1])
    zone.check("show", [file("one"), file("two")], "two")
    zone.check("apply", [file("one"), file("two")])


@pytest.mark.parametrize("path, script, cause", [
    ("one", "echo mine >draft; mv draft one", "changed it"), ("one", "rm one", "deleted it"),
    ("one", "rm one; mkdir one", "made it a folder"), ("new", "echo mine >new", "made it too")])
def test_a_conflict_stops_everything_unless_it_is_forced(zone, tree, path, script, cause):
    # The file's time stamps are coarse, so the base is dated back instead of waited out.
    base = (1, 1, base_of(tree / path)[2]) if path == "one" else ABSENT
    export = [file("two", base=base_of(tree / "two")), file(path, base=base)]
    subprocess.run(["sh", "-ec", script], cwd=tree, check=True)
    assert [each["conflict"] for each in json.loads(zone.check("show", export, json=True).stdout)
            ] == [f"the host has {cause}", None]
    assert_writes_nothing(zone, f"{path}: the host has {cause}", export)
    zone.check("apply", export, force=True)
    assert (tree / path).read_bytes() == (tree / "two").read_bytes() == b"new\n"


@pytest.mark.parametrize("path, change", [("one", file), ("one", gone), ("new", file)])
def test_a_conflict_after_the_look_is_found_whatever_the_zone_says(zone, tree, path, change):
    zone.check("show", [change(path)])
    (tree / path).write_bytes(b"the host's own work\n")
    assert_writes_nothing(zone, "the host has changed it", [change(path)])
    zone.check("apply", [change(path)], force=True)


def trace(zone, *options):
    log = zone.shown.with_suffix(".trace")
    zone.wrapper = ["strace", "-f", "-qq", "-o", log, *options]
    return log


def run_with_pause(zone, export, call, meanwhile):
    """Applies, and stops the program after its first such system call."""
    log = trace(zone, f"--trace={call}", f"--inject={call}:signal=STOP:when=1")
    os.mkfifo(log)

    def pause():
        with log.open() as calls:
            pid = int(next(line for line in calls if "stopped by" in line).split()[0])
            try:
                meanwhile()
            finally:
                os.kill(pid, signal.SIGCONT)
            calls.read()

    return zone.run("apply", export, meanwhile=pause)


@pytest.mark.parametrize("change, call", [
    (file("one"), "sendfile"), (file("new"), "sendfile"), (link("one", "two"), "symlinkat"),
    (link("new", "two"), "symlinkat")], ids=["file", "new file", "link", "new link"])
def test_what_the_host_writes_during_an_apply_is_not_overwritten(zone, tree, change, call):
    def work():
        for name in "one", "new":
            (tree / "draft").write_bytes(b"the host's own work\n")
            (tree / "draft").rename(tree / name)

    names = {*os.listdir(tree), "new"}
    run_with_pause(zone, [change], call, work)
    assert (tree / "one").read_bytes() == (tree / "new").read_bytes() == b"the host's own work\n"
    assert set(os.listdir(tree)) == names


def test_two_zones_can_apply_to_one_folder_at_once(zone, tree):
    other = Zone(zone.program, tree, "b")
    outcome = run_with_pause(zone, [file("one", b"from a\n")], "linkat",
                             lambda: other.check("apply", [file("two", b"from b\n")]))
    assert outcome.code == 0, outcome.stderr
    assert (tree / "one").read_bytes() + (tree / "two").read_bytes() == b"from a\nfrom b\n"


def every_kind_of_change(tree):
    for name in "dropped", "turned":
        (tree / name).mkdir()
        (tree / name / "leaf").write_bytes(b"old\n")

    def old(make, path, *arguments):
        return make(path, *arguments, base=base_of(tree / path))

    large = b"x" * 70000 + bytes(200000) + b"y" * 70000
    return [old(file, "one", large), old(folder, "two"), file("two/inner", base=ABSENT),
            old(link, "alias", "one"), old(folder, "folder", 0o700), old(gone, "dropped"),
            old(gone, "dropped/leaf"), old(file, "turned"), old(gone, "turned/leaf"),
            folder("made", 0o555, base=ABSENT), file("made/new", large, 0o755, base=ABSENT),
            link("made/link", "new", base=ABSENT)]


WRITING_CALLS = ("sendfile,ftruncate,fchmod,fchmodat,chmod,fchownat,linkat,renameat,unlinkat,"
                 "mkdirat,symlinkat,fdatasync,syncfs,pwrite64,write,sendmsg,sendto")


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_an_apply_that_stops_at_any_point_leaves_whole_files_and_can_be_finished(build, top, fault):
    def begin():
        zone = lay_out(build, top)
        export = every_kind_of_change(zone.tree)
        zone.check("show", export)
        return zone, export

    zone, export = begin()
    before, log = survey(top), trace(zone, f"--trace={WRITING_CALLS}")
    zone.check("apply", export)
    after, states = survey(top), set()
    calls = collections.Counter(re.findall(r"^\d+ +(\w+)\(", log.read_text(), re.MULTILINE))
    for call, number in ((call, each + 1) for call in calls for each in range(calls[call])):
        zone, export = begin()
        trace(zone, f"--trace={call}", f"--inject={call}:{fault}:when={number}")
        zone.run("apply", export)
        states.add(str(sorted((now := survey(top)).items())))
        for path, found in now.items():
            is_draft = ".alcove-apply" in path and fault == "signal=KILL"
            assert found[1] is None or found in (
                after.values() if is_draft else (before.get(path), after.get(path))), (call, number)
        zone.wrapper = []
        assert zone.check("apply", export).stderr == b"", (call, number)
        assert survey(top) == after, (call, number)
    assert len(states) >= len(export)


def test_a_file_system_without_unnamed_files_is_written_by_way_of_a_draft(build, top):
    zone = lay_out(build, top)
    log = trace(zone, "--trace=openat")
    zone.check("apply", [file("new")])
    number = max(number for number, line in enumerate(log.read_text().splitlines(), 1)
                 if "O_TMPFILE" in line)
    after, zone = survey(top), lay_out(build, top)
    lacking = f"--inject=openat:error=EOPNOTSUPP:when={number}"
    trace(zone, lacking, "--inject=sendfile:error=ENOSPC")
    assert_writes_nothing(zone, "No space left", [file("new")])
    trace(zone, lacking)
    zone.check("apply", [file("new")])
    assert survey(top) == after


def as_stranger(zone):
    subprocess.run(["chown", "-hR", f"{STRANGER}:{STRANGER}", zone.tree], check=True)
    zone.wrapper = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]


@needs_root
def test_it_reads_and_writes_with_the_callers_rights(zone, tree):
    as_stranger(zone)
    for name in "folder", "two":
        os.chown(tree / name, 0, 0)
    (tree / "two").chmod(0o600)
    for change in file("folder/inner"), file("folder/new"), gone("folder/inner"):
        assert_writes_nothing(zone, "Permission denied", [folder("folder"), change], force=True)
    assert_writes_nothing(zone, "not permitted", [folder("folder", 0o777)])
    outcome = zone.run("show", [gone("two")], patch=True)
    assert outcome.code == 1 and b"old" not in outcome.stdout
    zone.check("show", [file("new")])
    zone.check("apply", [file("new")])
    assert (tree / "new").stat().st_uid == STRANGER


@needs_root
@pytest.mark.parametrize("export", [
    [folder("sealed"), file("sealed/new"), gone("sealed/leaf")],
    [gone("sealed"), gone("sealed/leaf")]], ids=["opened", "deleted"])
def test_the_callers_read_only_folder_can_be_opened_or_deleted(zone, tree, export):
    (tree / "sealed").mkdir()
    (tree / "sealed/leaf").touch()
    (tree / "sealed").chmod(0o555)
    as_stranger(zone)
    zone.check("apply", export)
    assert zone.check("show", export).stdout == b""


@needs_root
def test_root_keeps_a_files_owner_and_gives_a_new_one_its_folders(zone, tree):
    os.chown(tree / "folder", 11, 12)
    os.chown(tree / "folder/inner", 13, 14)
    zone.check("apply", [folder("folder"), file("folder/inner"), file("folder/new"),
                         link("folder/link", "new"), folder("folder/made")])
    owners = [((status := (tree / "folder" / name).lstat()).st_uid, status.st_gid)
              for name in ("inner", "new", "link", "made")]
    assert owners == [(13, 14), *[(11, 12)] * 3]


def assert_is_text(output):
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]", output.decode().replace("\r\n", ""))


STEERING = [b"\x1b[2J", b"\rhides", b"\x08", b"\x7f", b"\x9b2J", "\x9b2J".encode(),
            "\u202e".encode(), b"\xff", b"\nM forged"]


def test_names_and_the_zones_own_errors_reach_a_terminal_as_text(zone):
    names = [b"%d" % number + text for number, text in enumerate(STEERING)]
    export = [file(name, mode=0o755, base=(0, 0, stat.S_IFREG)) for name in names]
    export += [file(name + b".key") for name in names]
    outcomes = [zone.run("show", export, **flags)
                for flags in ({}, {"json": True}, {"patch": True})]
    outcomes += [zone.run("apply", export), zone.run("apply", [], complaint=b"".join(STEERING))]
    for outcome in outcomes:
        assert_is_text(outcome.stdout + outcome.stderr)
        assert outcome.stderr and all(
            line.startswith("alcove: ") for line in lines(zone, outcome.stderr))
    assert len(lines(zone, outcomes[0].stdout)) == len(names)


def test_a_patch_is_text_whatever_the_files_hold_and_git_applies_it(zone, top, tree):
    (tree / "two").write_bytes(b"the host's \x1b[2J\n")
    export = [gone("two"), file("one", b"#!/bin/sh\nvisible\0\n"), file("blob", b"\0\1\2")]
    for number, text in enumerate(STEERING):
        export += [file(b"%d" % number + text, b"first\nevil" + text), link(f"l{number}", text)]
    patch = zone.check("show", export, patch=True).stdout
    assert_is_text(patch)
    assert patch.count(b"+evil") == len(STEERING) and b"+visible" in patch
    shutil.copytree(tree, top / "copy", symlinks=True)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=top / "copy",
                   umask=0o022, check=True)
    zone.check("apply", export)
    assert survey(top / "copy") == survey(tree)


def test_a_patch_names_each_change_that_it_cannot_hold(zone, tree):
    (tree / "one").chmod(0o600)
    outcome = zone.check("show", [
        file("one", b"old\n"), folder("empty"), folder(".git"), file(".git/description"),
        file("two", b"old\n", 0o755), file("usual")], patch=True)
    named = [line.split(": ", 2)[2] for line in lines(zone, outcome.stderr) if "not in the" in line]
    assert named == [".git: git cannot apply it", ".git/description: git cannot apply it",
                     "empty: git cannot apply it", "one: its new mode"]


def test_a_patch_owns_up_to_its_limit_on_size(zone, tree):
    os.truncate(tree / "one", (256 << 20) + 1)
    outcome = zone.check("show", [file("one")], patch=True)
    assert not outcome.stdout
    assert b"one: it is or was over Alcove's limit of 256 MiB" in outcome.stderr


def warnings_of(zone, export):
    listed = json.loads(zone.check("show", export, json=True).stdout)
    remarks = zone.check("show", export).stderr.decode()
    warned = {each["path"]: each["warning"] for each in listed if each["warning"]}
    assert sorted(remarks.splitlines()) == sorted(
        f"alcove: warning: {path}: {text}" for path, text in warned.items())
    return {path.removeprefix(f"{zone.tree}/"): text for path, text in warned.items()}


@pytest.mark.parametrize("path, word", [
    (".git/hooks/pre-commit", "hook"), (".GIT/Hooks/post-merge", "hook"),
    ("sub/.git/modules/a/hooks/x", "hook"), (".g\u200cit/hoo\u212a\u017f/x", "hook"),
    (".git/config", "settings"), (".git/con\ufb01g", "settings"), (".git. /config", "settings"),
    ("GIT~1/config", "settings"), (".git/worktrees/a/config.worktree", "settings"),
    ("mirror.git/config", "settings"), ("sub/.git", "repository"), ("bare/HEAD", "repository"),
    (".gitattributes", "settings"), (".git/info/exclude", "overlook"),
    (".git/packed-refs", "overlook"), (".vscode/tasks.json", "editor"), ("sub/makefile", "build"),
    (".bashrc", "shell")])
def test_a_file_that_would_run_or_hide_another_is_pointed_out(zone, path, word):
    assert word in warnings_of(zone, [*way_to(path), file(path)])[path]


@pytest.mark.parametrize("path", [".git", ".git/hooks", ".git/info", ".git/modules/a", ".husky",
                                  ".github", ".vscode", "sub/.cargo"])
def test_a_link_in_place_of_such_a_files_folder_is_pointed_out(zone, path):
    assert path in warnings_of(zone, [*way_to(path), link(path, "innocent")])


def test_a_source_that_is_gits_own_folder_has_its_hazards_too(zone, top):
    zone = Zone(zone.program, zone.tree.rename(top / ".git"))
    assert "settings" in warnings_of(zone, [file("config")])["config"]


@pytest.mark.parametrize("target, word", [
    ("/etc", "leads out"), ("../..", "leads out"), ("./.././../outside", "leads out"),
    ("later/../..", "leads out"), ("../door/victim", "leads out"), ("up/door", "leads out"),
    ("../.env", "hidden"), ("../alias", "hidden"), ("up/vault/key", "hidden"), ("new", "tangled")])
def test_a_link_is_judged_by_where_it_ends(zone, target, word):
    export = [folder("folder"), link("folder/up", ".."), link("folder/new", target)]
    warnings = warnings_of(zone, export)
    assert list(warnings) == ["folder/new"] and word in warnings["folder/new"]


def test_modes_and_rewritten_objects_are_pointed_out_and_ordinary_work_is_not(zone, tree):
    (tree / ".git/objects/ab").mkdir(parents=True)
    (tree / ".git/objects/ab/old").touch()
    assert warnings_of(zone, [
        file("tool", mode=0o654), file("two", b"old\n", 0o744), folder("open", 0o777),
        file("open/file"), *way_to(".git/objects/ab/"), file(".git/objects/ab/old"),
        file(".git/objects/ab/new"), file(".git/HEAD"), folder(".git/logs"), file(".git/logs/HEAD"),
        file("one"), file("config"), link("near", "folder/inner")]) == {
        "tool": "a new executable", "two": "a new executable", "open": "anyone may write to it",
        ".git/objects/ab/old": "it rewrites what git has stored"}


def test_the_note_for_the_audit_log_fits_a_record_however_long_the_paths(zone):
    deep = "/".join(["n" * 250] * 8)
    export = [*way_to(f"{deep}/"), *(file(f"{deep}/{number}") for number in range(300))]
    note = zone.check("apply", export).note
    assert (note["action"], note["count"], note["remaining"]) == ("applied", 300, 0)
    assert note["changes"] and len(json.dumps(note)) < 32768
