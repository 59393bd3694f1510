"""Volumes, host directories, and what survives a stop."""
import pytest

import zones
from agent_checks import ask, assert_refused, leaving_nothing
from alcove_lab import images

HOST = "/var/tmp/shared"
LAYOUT = f"""
rm -rf {HOST}; mkdir -p {HOST}; cd {HOST}
mkdir -p work/.git/hooks work/nested owned sealed
echo secret >outside; echo one >work/sibling; echo fixed >work/settings; echo kept >sealed/file
echo lone >single; ln -s ../outside work/up
echo key >work/.env; touch mask
chown 1234:5678 owned
"""
MOUNTS = [f"{HOST}/{mount}" for mount in (
    "work:/work", "work/settings:/work/settings:ro", "sealed:/sealed:ro", "owned:/owned:idmap",
    "single:/etc/deep/single", "mask:/work/.env:ro", "work/.git/hooks:/work/.git/hooks:ro")]
ROOT = ["-u", "root"]


def volume_options(*mounts):
    return [f"--volume={mount}" for mount in mounts]


@pytest.fixture(scope="module")
def shared(lab):
    def call(expression):
        """dom0 has no mount command."""
        lab.check("python3", "-Sc", f"import ctypes; assert not ctypes.CDLL(None).{expression}")

    lab.sh(LAYOUT)
    call(f"mount(b'nested', b'{HOST}/work/nested', b'tmpfs', 0, None)")
    yield
    call(f"umount(b'{HOST}/work/nested')")
    lab.check("rm", "-r", HOST)


@pytest.fixture(scope="class")
def zone(lab, shared):
    with zones.started(lab, "sharing", "--privileged", "-u", "nobody",
                       *volume_options(*MOUNTS)) as zone:
        yield zone


@pytest.fixture
def volumes(lab):
    yield
    lab.sh("alcove volume ls -q | xargs -r alcove volume rm")


class TestHostDirectories:
    def test_each_side_sees_the_others_change_on_its_next_open(self, lab, zone):
        assert zone.sh("cat /work/sibling; ! cat /work/new") == "one"
        lab.sh(f"cd {HOST}/work; echo two >sibling; echo new >new; echo changed >../single")
        assert zone.sh("cat /work/sibling /work/new /etc/deep/single") == "two\nnew\nchanged"
        lab.sh(f"cd {HOST}/work; echo replaced >draft; mv draft sibling; rm new")
        assert zone.sh("cat /work/sibling; test ! -e /work/new") == "replaced"
        zone.sh("echo back >/work/sibling; echo again >/etc/deep/single", ROOT)
        assert lab.sh(f"cat {HOST}/work/sibling {HOST}/single") == "back\nagain"

    def test_idmap_gives_the_workloads_files_to_the_directorys_owner(self, lab, zone):
        assert zone.sh("touch /owned/mine; stat -c %u:%g /owned/mine") == "65534:65534"
        assert lab.sh(f"stat -c %u:%g {HOST}/owned/mine") == "1234:5678"
        assert zone.exec("touch", "/work/not-mine").code == 1

    def test_a_read_only_file_inside_leaves_its_siblings_writable(self, zone):
        assert b"Read-only" in zone.exec("tee", "/work/settings", options=ROOT).stderr
        assert zone.sh("touch /work/sibling; cat /work/settings", ROOT) == "fixed"

    @pytest.mark.parametrize("unlock, path", [
        ("mount -o remount,bind,rw /sealed", "/sealed/file"),
        ("mount -o remount,bind,rw /work/settings", "/work/settings"),
        ("umount /work/settings", "/work/settings")])
    def test_root_in_the_zone_cannot_write_through_ro(self, zone, unlock, path):
        zone.sh(unlock, ROOT)
        assert b"Read-only" in zone.exec("tee", path, options=ROOT).stderr

    def test_a_mask_holds_when_the_host_replaces_the_file_or_root_takes_it_off(self, lab, zone):
        lab.sh(f"cd {HOST}/work; echo newer >draft; mv draft .env")
        assert zone.sh("cat /work/.env; umount /work/.env; cat /work/.env", ROOT) == ""

    def test_the_way_to_a_read_only_folder_cannot_be_moved(self, lab, zone):
        assert b"busy" in zone.exec("mv", "/work/.git", "/work/x", options=ROOT).stderr
        lab.sh(f"cd {HOST}/work; mv .git old; mkdir -p .git/hooks")
        assert b"Read-only" in zone.exec("touch", "/work/.git/hooks/new", options=ROOT).stderr

    def test_a_mount_within_a_source_is_served_with_inode_numbers_of_its_own(self, lab, zone):
        assert zone.sh("ls /work/nested") == ""
        inode = lab.sh(f"cd {HOST}/work; echo inner >nested/file; stat -c %i nested/file")
        assert zone.sh("cat /work/nested/file") == "inner"
        assert zone.sh("stat -c %i /work/nested/file") != inode
        assert zone.sh("stat -c %i /work/sibling") == lab.sh(f"stat -c %i {HOST}/work/sibling")

    def test_a_write_takes_the_set_id_bits_off_a_file_of_the_hosts(self, lab, zone):
        lab.sh(f"install -m 6755 /dev/null {HOST}/work/tool")
        zone.sh("echo more >>/work/tool", ROOT)
        assert lab.sh(f"stat -c %a {HOST}/work/tool") == "755"

    def test_nothing_else_of_the_host_is_in_reach(self, lab, zone):
        assert lab.sh("cd /proc/$(pgrep -nx alcove-share)/root; echo *") == "0 1 2 3 4 5 6"
        assert b"No such file" in zone.exec("cat", "/work/up", options=ROOT).stderr

    @pytest.mark.parametrize("deed", [
        "touch f; chmod u+s f", "touch f; chmod g+s f", "mknod f c 1 3", "mknod f c 0 0",
        "mknod f b 8 0"])
    def test_no_set_id_file_or_device_reaches_the_host(self, lab, zone, deed):
        result = zone.exec("sh", "-c", f"cd /work; rm -f f; {deed}", options=ROOT)
        assert b"not permitted" in result.stderr
        assert lab.sh(f"find {HOST} -perm /6000 -o -type b -o -type c") == ""

    def test_the_file_server_is_confined_and_outlives_the_agent(self, lab, zone):
        cgroup = f"/sys/fs/cgroup/alcove/{zone.inspect()['id']}"
        server = f"/proc/{lab.sh('pgrep -nx alcove-share')}"
        assert server[len("/proc/"):] in lab.sh(f"cat {cgroup}/cgroup.procs").split()
        for kind in "user", "mnt", "pid", "net":
            assert len(set(lab.sh(f"readlink {server}/ns/{kind} /proc/1/ns/{kind}").split())) == 2
        status = lab.sh(f"cat {server}/status")
        assert "Uid:\t0" not in status and "Seccomp:\t2" in status
        assert "CapPrm:\t00000000000000db" in status
        lab.sh("alcove-lab-agent kill; alcove-lab-agent start")
        assert zone.sh("cat /sealed/file") == "kept"

    def test_the_zone_ends_with_its_file_server(self, lab, zone):
        lab.sh(f"kill -KILL {lab.sh('pgrep -nx alcove-share')}")
        assert zone.ending() == (125, "panic")
        assert "its file server ended" in zone.inspect()["message"]


def test_mappings_unlinked_files_and_sqlite_work_on_a_host_directory(lab, shared, debian_image):
    script = """if True:
        import mmap, os, sqlite3
        with open("gone", "w+") as file:
            os.unlink("gone")
            file.write("unlinked"), file.seek(0), os.fchmod(file.fileno(), 0o600)
            print(file.read(), os.fstat(file.fileno()).st_nlink)
        with open("mapped", "w+b") as file:
            file.truncate(6)
            with mmap.mmap(file.fileno(), 0) as memory:
                memory[:] = b"mapped"
        writer, reader = sqlite3.connect("db", isolation_level=None), sqlite3.connect("db")
        print(*writer.execute("pragma journal_mode=wal").fetchone())
        writer.executescript("create table t(n); insert into t values (1), (2)")
        print(*reader.execute("select sum(n) from t").fetchone())
        try:
            os.open("set-id", os.O_CREAT, 0o4755)
        except PermissionError:
            print("refused")
    """
    result = lab.check("alcove", "run", "--rm", "-v", f"{HOST}/work:/w", "-w", "/w", debian_image,
                       "python3", "-c", script)
    assert result.text == "unlinked 0\nwal\n3\nrefused"
    assert lab.sh(f"cat {HOST}/work/mapped") == "mapped"


def test_a_source_on_a_network_file_system_works_uncached(new_lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    (folder / "file").write_text("a" * 200000)
    lab = new_lab("--share", str(folder))
    with zones.started(lab, "remote", "-v", "/share:/remote") as zone:
        assert zone.sh("cd /remote; cat file >copy; echo b >>file; ls") == "copy\nfile"
        assert (folder / "file").read_text() == (folder / "copy").read_text() + "b\n"
        (folder / "copy").rename(folder / "moved")
        (folder / "file").write_text("c" * 200002)
        assert zone.sh("cd /remote; ls; tail -c 2 file") == "file\nmoved\ncc"


def test_a_source_that_became_a_link_is_refused(lab, shared):
    with leaving_nothing(lab), zones.named(lab, "misled"):
        lab.sh(f"cd {HOST}; alcove create --name misled -v ./made/here:/here busybox ls /here;"
               "rmdir made/here; ln -s /etc made/here")
        assert_refused(lab.run("alcove", "start", "-a", "misled"), 125, "has become a link")


@pytest.mark.parametrize("mounts, cause", [
    (["/dev/null:/x"], "into another kernel"), (["v:/"], "nothing can be mounted on /"),
    (["a:/x", "b:/x/"], "two things are mounted on /x"), (["v:/x:idmap"], "host directories"),
    (["no/name:/x"], "must be a letter")])
def test_a_bad_mount_is_refused(lab, mounts, cause):
    assert_refused(lab.run("alcove", "run", *volume_options(*mounts), "busybox"), 125, cause)
    assert ask(lab, "volume", "ls", "--json") == []


def test_a_volume_starts_as_the_images_folder_and_outlives_its_zones(lab, volumes):
    lab.check("alcove", "run", "--rm", "-v", "settings:/etc", "busybox", "sh", "-c",
              "echo unsynced >/etc/note")
    with zones.started(lab, "reader", "-v", "settings:/mnt:ro") as reader:
        assert reader.sh("cat /mnt/note; grep -c nobody /mnt/passwd") == "unsynced\n1"
        assert b"Read-only" in reader.exec("touch", "/mnt/new").stderr
        assert_refused(lab.run("alcove", "run", "-v", "settings:/mnt", "busybox"), 125, "in use")
        assert_refused(lab.run("alcove", "volume", "rm", "settings"), 1, "used by zone reader")
    lab.check("alcove", "volume", "rm", "settings")
    assert_refused(lab.run("alcove", "volume", "rm", "settings"), 1, "no such volume")


def test_a_volume_within_a_host_directory_still_starts_from_the_image(lab, shared, volumes):
    result = lab.check("alcove", "run", "--rm", "-v", "tools:/usr/bin", "-v", f"{HOST}/work:/usr",
                       "busybox", "ls", "/usr/bin")
    assert result.text == "env"


def test_synced_data_survives_a_forced_end(lab, volumes):
    lab.check("alcove", "volume", "create", "--size", "32m", "small")
    with zones.started(lab, "writer", "-v", "small:/data", "--tmpfs", "/data/scratch") as zone:
        zone.sh("for file in /data/file /file; do seq 9999 | dd of=$file conv=fsync; done 2>&1")
        assert zone.sh("cd /data; stat -fc %T scratch; echo *") == "tmpfs\nfile scratch"
        assert int(zone.sh("df -k /data | awk 'END { print $2 }'")) <= 32 << 10
        lab.sh(f"kill -KILL {zone.inspect()['vmm_pid']}")
        assert zone.ending() == (137, "destroyed")
        lab.sh("cd /tmp; alcove cp writer:/data/file from-volume; seq 9999 | cmp - from-volume")
        lab.check("alcove", "start", "writer")
        assert zone.sh("seq 9999 | cmp - /file && echo intact") == "intact"
        (volume,) = ask(lab, "volume", "ls", "--json")
        assert (volume["size_bytes"], volume["zones"]) == (32 << 20, ["writer"])


@pytest.mark.parametrize("rounds", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_a_write_with_no_sync_survives_a_stop(lab, rounds):
    with zones.started(lab, "careless") as zone:
        for number in range(rounds):
            zone.sh(f"echo {number} >>/notes")
            lab.sh("alcove stop careless; alcove start careless")
        assert zone.sh("cat /notes").split() == [str(number) for number in range(rounds)]


@pytest.fixture(scope="module")
def services_image(lab):
    archive = images.debian_with("curl", "git", "nginx-light", "postgresql", "redis-server")
    lab.put(archive, "/var/tmp/services.tar")
    lab.check("alcove", "image", "load", "-t", "services", "/var/tmp/services.tar", timeout=1800)
    lab.check("rm", "/var/tmp/services.tar")
    yield "services"
    lab.check("alcove", "image", "rm", "services")


@pytest.mark.slow
def test_git_commits_in_a_host_directory(lab, shared, services_image):
    script = """git init -q --shared .; git config user.name a; git config user.email a@example.com
        for i in $(seq 200); do echo $i >file; git add file; git commit -qm $i; done
        git fsck --strict; git rev-list --count HEAD"""
    result = lab.check("alcove", "run", "--rm", "-u", "nobody", "-v", f"{HOST}/owned:/r:idmap",
                       "-w", "/r", services_image, "sh", "-ec", script, timeout=3600)
    assert result.text == "200"
    assert lab.sh(f"find {HOST}/owned ! -user 1234") == ""


@pytest.mark.slow
@pytest.mark.parametrize("server, client, answer", [
    (["nginx", "-g", "daemon off;"], "curl -fs localhost", "Welcome to nginx"),
    (["redis-server"], "redis-cli set key value && redis-cli get key", "value")],
    ids=["nginx", "redis"])
def test_a_server_serves_a_client_in_its_zone(lab, services_image, server, client, answer):
    with zones.started(lab, "server", image=services_image, command=server):
        lab.wait_for(f"alcove exec server sh -c '{client}' | grep '{answer}'")


@pytest.mark.slow
def test_postgresql_keeps_its_data_on_a_volume(lab, services_image, volumes):
    command = ["pg_ctlcluster", "--foreground", "15", "main", "start"]

    def query(sql):
        with zones.started(lab, "db", "-v", "db:/var/lib/postgresql", "-u", "postgres",
                           "--tmpfs=/run/postgresql", image=services_image,
                           command=command) as zone:
            lab.wait_for("alcove exec db pg_isready", timeout=600)
            return zone.sh(f'psql -Atc "{sql}"')

    query("create table kept as select 42 as answer")
    assert query("select answer from kept") == "42"
