"""Review mounts, from a zone's write to the host's tree. test_review_program.py has the lies."""
import contextlib
import json
import random

import pytest

import zones
from agent_checks import assert_refused

TOP = "/var/tmp/reviewed"
TREE = f"{TOP}/tree"
MOUNT = ["-v", f"{TREE}:/src:review", "-w", "/src"]
LAYOUT = f"""
rm -rf {TOP}; mkdir -p {TREE}/folder/deep; cd {TREE}
for name in one two folder/inner folder/deep/leaf; do echo old >$name; done; ln -s one link
"""
# Prints what a tree holds, but for times and owners.
SURVEY = """find . -mindepth 1 | sort | while read -r path; do
    stat -c '%n %A' "$path"; readlink "$path" || [ -d "$path" ] || cat "$path"
done"""


def on_host(lab, script):
    return lab.sh(f"cd {TREE}; {script}")


def changes(lab, name, *paths):
    lines = lab.check("alcove", "changes", name, *paths).text.splitlines()
    return [line.replace(f" {TREE}/", " ") for line in lines]


@contextlib.contextmanager
def held(zone, script):
    """What the script leaves open, and its folder, stay in use."""
    holder = zone.sh(f"{script}; sleep 1000 >/dev/null 2>&1 & echo $!")
    try:
        yield
    finally:
        zone.sh(f"kill {holder}; while [ -e /proc/{holder}/cwd ]; do usleep 10000; done")


@pytest.fixture(scope="module")
def running(lab):
    lab.sh(LAYOUT)
    with zones.started(lab, "reviewer", *MOUNT, "--hide", "*.key", "--privileged") as zone:
        yield zone
    lab.check("rm", "-r", TOP)


@pytest.fixture
def zone(lab, running):
    yield running
    lab.sh(f"alcove discard reviewer; cd {TREE}; find . -mindepth 1 -delete; "
           + LAYOUT.replace(f"rm -rf {TOP};", ""))


def test_every_kind_of_change_is_listed_and_counts_only_once_it_is_applied(lab, zone):
    before = on_host(lab, SURVEY)
    zone.sh("echo new >>one; chmod +x two; ln -sfn /etc link; mv folder/deep moved; "
            "rm folder/inner; mkdir folder/inner empty; touch 'a\033[2J\nb'")
    shown = lab.check("alcove", "changes", "reviewer")
    assert shown.text.replace(f" {TREE}/", " ").splitlines() == [
        "A a\\u001b[2J\\u000ab", "A empty", "D folder/deep/leaf", "M folder/inner", "M link",
        "A moved/leaf", "M one", "M two"]
    assert b"/link: a link that leads out" in shown.stderr
    assert b"/two: a new executable" in shown.stderr
    assert on_host(lab, SURVEY) == before
    zone.sh("rm a*")
    lab.check("alcove", "apply", "reviewer")
    assert on_host(lab, SURVEY) == zone.sh(SURVEY) != before
    assert changes(lab, "reviewer") == []


def test_what_the_zone_has_not_changed_follows_the_host(lab, zone):
    zone.sh("cat one two folder/inner >/dev/null; ! ls late; echo mine >folder/own")
    on_host(lab, "echo saved >draft; mv draft one; rm two; echo late >late; "
                 "chmod 755 folder/inner; mv folder/deep folder/renamed")
    assert zone.sh("cat one late; echo * folder/*; test -x folder/inner") == (
        "saved\nlate\nfolder late link one folder/inner folder/own folder/renamed")
    lab.check("alcove", "apply", "reviewer")
    on_host(lab, "echo again >folder/own")
    assert zone.sh("cat folder/own") == "again"


def test_a_file_that_the_host_replaced_while_it_was_open_is_new_once_it_is_closed(lab, zone):
    holder = zone.sh("sleep 1000 <one >/dev/null 2>&1 & echo $!")
    on_host(lab, "echo saved >draft; mv draft one")
    zone.sh(f"kill {holder}; until grep -q saved one; do usleep 50000; done")


@pytest.mark.parametrize("steps, conflict", [
    (["host: echo first >one", "zone: echo second >>one"], None),
    (["host: echo first >folder/deep/leaf", "zone: sed -i s/^/x/ folder/deep/leaf"], None),
    (["zone: echo first >>one", "host: echo second >one", "zone: sed -i s/^/x/ one"], "changed it"),
    (["zone: rm -r folder", "host: echo second >folder/deep/late"], "changed it"),
    (["zone: echo first >new", "host: echo second >new"], "made it too"),
    (["zone: echo first >>one", "host: rm one"], "deleted it")])
def test_a_conflict_is_a_change_of_the_hosts_that_came_second(lab, zone, steps, conflict):
    zone.sh("echo bystander >two")
    for side, script in (step.split(": ") for step in steps):
        zone.sh(script) if side == "zone" else on_host(lab, script)
    before, wanted = on_host(lab, SURVEY), zone.sh(SURVEY)
    if conflict:
        result = lab.run("alcove", "apply", "reviewer")
        assert result.code == 1 and f"the host has {conflict}".encode() in result.stderr
        assert on_host(lab, SURVEY) == before
    lab.check("alcove", "apply", *["--force"] * bool(conflict), "reviewer")
    assert on_host(lab, SURVEY) == wanted


def test_what_is_applied_is_what_was_shown(lab, zone):
    zone.sh("echo fine >one")
    assert changes(lab, "reviewer") == ["M one"]
    zone.sh("echo sly >one; echo sly >new")
    result = lab.run("alcove", "apply", "--force", "reviewer")
    assert result.code == 1 and result.stderr.count(b"since 'alcove changes' showed") == 2
    assert changes(lab, "reviewer", "/src/one") == ["M one"]
    on_host(lab, "alcove apply reviewer one")
    assert on_host(lab, "cat one; echo *") == "sly\nfolder link one two"


def test_a_path_that_is_in_use_can_be_applied_and_discarded_and_loses_no_write(lab, zone):
    zone.sh("mkdir made; mkfifo /tmp/go; rm -r folder; echo new >>one; cd made; "
            "(echo first; cat /tmp/go) >log 2>&1 3<../one & until [ -s log ]; do :; done")
    on_host(lab, "alcove apply reviewer made; alcove discard reviewer one folder/deep/leaf")
    assert zone.sh("cat one made/log; find folder") == (
        "old\nfirst\nfolder\nfolder/deep\nfolder/deep/leaf")
    zone.sh("echo second >/tmp/go; rm /tmp/go; until grep -q second made/log; do :; done")
    assert changes(lab, "reviewer") == ["D folder/inner", "M made/log"]
    lab.check("alcove", "apply", "reviewer")
    assert on_host(lab, "cat made/log; ls folder") == "first\nsecond\ndeep"


def test_a_moved_folder_keeps_its_files_when_only_its_deletion_is_applied(lab, zone):
    zone.sh("mv folder moved")
    on_host(lab, "alcove apply reviewer folder; test ! -e folder")
    assert zone.sh("cat moved/inner moved/deep/leaf") == "old\nold"


@pytest.mark.parametrize("step, holder, old_name, left", [
    ("mv folder moved", "", "folder", ["A moved/deep/leaf", "A moved/inner"]),
    ("mv folder moved; mkdir folder", "", "folder", ["A moved/deep/leaf", "A moved/inner"]),
    ("mv folder moved", "cd moved/deep", "folder", ["A moved/deep/leaf", "A moved/inner"]),
    ("mv one moved; echo new >>moved", "exec 3<moved", "one", ["A moved"]),
    ("echo new >>one", "exec 3<one; rm one", "one", [])])
def test_an_old_name_comes_back_apart_from_what_had_it(lab, zone, step, holder, old_name, left):
    original = on_host(lab, SURVEY)
    with held(zone, f"{step}; {holder or ':'}"):
        lab.check("alcove", "discard", "reviewer", f"/src/{old_name}")
        assert zone.sh(SURVEY.replace("find .", "find . -name moved -prune -o ! -name . -print")
                       ) == original
        assert changes(lab, "reviewer") == left
    on_host(lab, "echo late >folder/late")
    assert zone.sh("echo moved/late*") == "moved/late*"


def test_a_folder_that_is_moved_before_any_file_is_seen_makes_no_conflict(lab, zone):
    with zones.named(lab, "mover"):
        lab.check("alcove", "run", "--name", "mover", *MOUNT, "busybox", "mv", "folder", "moved")
        lab.check("alcove", "apply", "mover")
    assert on_host(lab, "echo * moved/*") == "link moved one two moved/deep moved/inner"


def test_all_that_is_applied_follows_the_host_again(lab, zone):
    zone.sh("rm two; mkdir two; mv folder two/moved; mkdir -p folder/new; echo new >>one")
    lab.check("alcove", "apply", "reviewer")
    on_host(lab, "echo again | tee one >two/moved/inner; touch folder/late")
    assert zone.sh(SURVEY) == on_host(lab, SURVEY)


@pytest.mark.parametrize("step, other", [
    ("rm -r folder; mkdir folder; cd folder", "echo second >folder/inner"),
    ("mkdir folder/new; cd folder/new", "mkdir folder/new; echo second >folder/new/inner")])
@pytest.mark.parametrize("verb", ["apply", "discard"])
def test_a_conflict_outlasts_what_is_done_about_other_paths(lab, zone, step, other, verb):
    zone.sh(f"echo new >two; {step}; echo first >inner")
    on_host(lab, other)
    lab.check("alcove", verb, "reviewer", "/src/two")
    result = lab.run("alcove", "apply", "reviewer")
    assert result.code == 1 and b"/inner: the host has" in result.stderr


@pytest.mark.parametrize("script", ["exec 3>>one; echo new >&3", "mv folder moved; cd moved"])
def test_work_goes_on_while_something_applied_is_still_in_use(lab, zone, script):
    with held(zone, script):
        wanted = zone.sh(SURVEY)
        lab.check("alcove", "apply", "reviewer")
        assert on_host(lab, SURVEY) == wanted
        zone.sh("echo new >two")
        assert changes(lab, "reviewer") == ["M two"]
        lab.check("alcove", "apply", "reviewer")
    assert on_host(lab, "cat two") == "new"


def test_a_moved_folder_is_not_lost_beneath_one_that_the_host_has_replaced(lab, zone):
    on_host(lab, "mkdir place")
    with held(zone, "mv folder place/moved; cd place"):
        on_host(lab, "rmdir place; mkdir place")
        result = lab.run("alcove", "apply", "reviewer")
        assert result.code == 1 and b"place/moved: Stale file handle" in result.stderr
    zone.sh("until [ -e place/moved/inner ]; do usleep 50000; done")
    lab.check("alcove", "apply", "reviewer")
    assert on_host(lab, "cat place/moved/inner") == "old"


def test_the_hosts_mode_for_a_folder_outlasts_a_partial_apply(lab, zone):
    zone.sh("echo new | tee two >folder/inner")
    on_host(lab, "chmod 700 folder; alcove apply reviewer two; alcove apply reviewer")
    assert on_host(lab, "stat -c %a folder; cat folder/inner") == "700\nnew"


def test_what_is_applied_in_a_watched_folder_follows_the_host_again(lab, zone, build):
    lab.put(build / "zone-probe", f"{TOP}/zone-probe")
    lab.check("alcove", "cp", f"{TOP}/zone-probe", "reviewer:/")
    watcher = zone.sh("/zone-probe watch folder")
    try:
        zone.sh("echo new >folder/inner")
        lab.check("alcove", "apply", "reviewer")
        on_host(lab, "echo again >folder/inner")
        assert zone.sh("cat folder/inner") == "again"
    finally:
        zone.sh(f"kill {watcher}")


def test_a_moved_folder_that_is_larger_than_the_disk_can_be_discarded(lab, zone):
    on_host(lab, "head -c 80M /dev/urandom >folder/large")
    with zones.started(lab, "cramped", *MOUNT, "--disk", "64M") as cramped:
        cramped.sh("mv folder moved; echo new >two")
        lab.check("alcove", "discard", "cramped", "/src/two")
        lab.check("alcove", "discard", "cramped")
        assert cramped.sh("echo * folder/*; cat two") == (
            "folder link one two folder/deep folder/inner folder/large\nold")


def test_root_in_the_zone_can_neither_write_the_hosts_tree_nor_touch_what_is_hidden(lab, zone):
    on_host(lab, "echo secret >folder/api.key")
    zone.sh("mkdir -p /raw; mount -t virtiofs roots /raw; cd /raw/0; ! touch new; ! rm one; "
            "! cat folder/api.key; test $(ls folder | grep -c key) = 0; cd /; umount /raw")
    zone.sh("rm -r folder; echo planted >new.key")
    result = lab.check("alcove", "apply", "reviewer")
    assert b"new.key: it is hidden" in result.stderr
    assert on_host(lab, "cat folder/*; echo *") == "secret\nfolder link one two"


def random_step(chance):
    def path():
        return "/".join(chance.choices(["one", "two", "folder", "deep"], k=chance.randint(1, 3)))

    return chance.choice([
        f"echo {chance.random()} >{path()}", f"echo {chance.random()} >>{path()}",
        f"printf '\\0\\033{chance.random()}' >{path()}", f"printf 'a\\n\\033b' >>{path()}",
        f": >{path()}", f"rm -rf {path()}", f"mkdir -p {path()}", f"mkdir -p {path()}",
        f"mv -T {path()} {path()}", f"mv -T {path()} {path()}", f"ln -sT {path()} {path()}",
        f"ln -T {path()} {path()}", f"chmod {chance.choice([700, 755, 644])} {path()}"])


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.slow)],
                         ids=["few", "many"])
def test_random_changes_reach_the_host_as_they_would_a_plain_copy(lab, zone, seeds):
    as_git_has_it = """find . ! -type d | sort | while read -r path; do
        echo "$path"; readlink "$path" || { stat -c %A "$path" | cut -c4; cksum <"$path"; }; done"""
    for seed in seeds:
        chance = random.Random(seed)
        script = "".join(f"({random_step(chance)}) 2>/dev/null || :; " for _ in range(40))
        # Like a clone, the copy for git has no empty folders, which no patch can delete.
        lab.sh(f"cd {TOP}; rm -rf plain patched; cp -a tree plain; cp -a tree patched; "
               "find patched -mindepth 1 -type d -empty -delete")
        zone.sh(script)
        lab.check("alcove", "run", "--rm", "-v", f"{TOP}/plain:/src", "-w", "/src", "busybox",
                  "sh", "-c", script)
        lab.sh(f"cd {TOP}/patched; alcove changes --patch reviewer >../patch; "
               "git apply --allow-empty --whitespace=nowarn ../patch; alcove apply reviewer")
        plain = lab.sh(f"cd {TOP}/plain; {SURVEY}")
        assert (on_host(lab, SURVEY), zone.sh(SURVEY)) == (plain, plain), seed
        assert lab.sh(f"cd {TOP}/patched; {as_git_has_it}") == on_host(lab, as_git_has_it), seed
        on_host(lab, f"find . -type f -exec sh -c 'echo {seed} >$0' {{}} ';'")
        assert zone.sh(SURVEY) == on_host(lab, SURVEY), seed


def test_a_zone_with_changes_is_kept_until_they_are_dealt_with(lab, zone):
    with zones.named(lab, "brief"):
        run = ["alcove", "run", "--rm", "--name", "brief", *MOUNT, "--tmpfs", "/src/a/b", "busybox"]
        assert lab.check(*run, "touch", "one").stderr == b""
        result = lab.check(*run, "sh", "-c", "echo new >>one; echo new >>two")
        assert b"kept for its changes; see 'alcove changes brief'" in result.stderr
        assert_refused(lab.run("alcove", "rm", "brief"), 1, "neither applied nor discarded")
        on_host(lab, "echo meanwhile >two")
        listed = json.loads(lab.check("alcove", "changes", "--json", "brief").stdout)
        assert [each["conflict"] for each in listed] == [None, "the host has changed it"]
        on_host(lab, "alcove apply brief one")
        assert_refused(lab.run("alcove", "rm", "brief"), 1, "neither applied nor discarded")
        lab.sh(f"alcove discard brief; alcove cp brief:/src/one {TOP}; alcove rm brief")
        assert on_host(lab, "cat one two") == "old\nnew\nmeanwhile"


def test_with_idmap_a_user_edits_anothers_tree_and_its_owner_stays(lab, zone):
    lab.sh(f"mkdir {TOP}/owned; echo old >{TOP}/owned/file; chown -R 1234:5678 {TOP}/owned")
    with zones.named(lab, "guest"):
        lab.check("alcove", "run", "--name", "guest", "-u", "1000", "-v", f"{TREE}:/plain", "-v",
                  f"{TOP}/owned:/src:review,idmap", "busybox", "sh", "-ec",
                  "cd /src; cat /plain/one >>file; mkdir made; touch made/new")
        lab.check("alcove", "apply", "guest")
    assert lab.sh(f"cd {TOP}/owned; cat file; stat -c %u:%g * made/* | uniq") == (
        "old\nold\n1234:5678")


@pytest.mark.parametrize("options, cause", [
    (["-v", "name:/src:review"], "host directories"), (["-v", "/tmp:/src:review,ro"], "without ro"),
    (["-v", "/etc/passwd:/src:review"], "cannot review /src"),
    (["--hide", "a[b"], "position 2"),
    (["-v", "/tmp:/src", "--hide", "/src/.env"], "write '/.env'")])
def test_a_bad_workspace_is_refused(lab, options, cause):
    with zones.named(lab, "refused"):
        result = lab.run("alcove", "run", "--rm", "--name", "refused", *options, "busybox")
        assert_refused(result, 125, cause)
        assert "refused" not in lab.check("alcove", "ps", "-a").text


def test_a_plain_mount_hides_too(lab, zone):
    on_host(lab, "echo secret >.env; echo secret >folder/api.key; ln -s .env way")
    with zones.started(lab, "plain", "-v", f"{TREE}:/src", "-w", "/src", "--hide", "/.env",
                       "--hide", "*.key") as plain:
        assert plain.sh("ls -A . folder | xargs") == ".: folder link one two way folder: deep inner"
        on_host(lab, "echo secret >late.key; mv one one.key")
        for attempt in ["cat .env", "cat way", "cat late.key", "cat one.key", "echo mine >.env",
                        "mv two .env", "ln .env shown", "rm -r folder"]:
            assert plain.sh(f"({attempt}) 2>/dev/null || echo refused") == "refused", attempt
    assert on_host(lab, "cat .env late.key folder/api.key | uniq") == "secret"
