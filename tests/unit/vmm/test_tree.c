#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/xattr_list.h"
#include "checks.h"
#include "protocol/stream.h"
#include "protocol/tree/format.h"
#include "protocol/tree/tree.h"
#include "protocol/vmm.h"

#define TREE_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
#define SHELL(script) assert_int_equal(system(script), 0)

static struct error error;
static struct tree_notes notes;
static FILE *wire;

static int setup(void **state)
{
	char path[] = "/tmp/alcove-XXXXXX";

	(void)state;
	notes.count = 0;
	wire = tmpfile();
	return chdir(mkdtemp(path)) ||
	       system("mkdir -p src/sub out outside && seq 50000 >src/big && : >src/sub/empty &&"
		      "ln -s /nowhere src/link && mkfifo src/fifo && chmod 4751 src/big &&"
		      "touch -d @1000000 src/big src/sub");
}

static int teardown(void **state)
{
	(void)state;
	return fclose(wire) || system("rm -r \"$PWD\"") || chdir("/");
}

static int receive(const char *destination, const char *untrusted_source)
{
	rewind(wire);
	return tree_receive(wire, destination, untrusted_source, &notes, &error);
}

static int copy(const char *source, const char *destination)
{
	rewind(wire);
	return tree_send(wire, source, TREE_VERSION, &notes, &error) < 0
		       ? -1
		       : receive(destination, NULL);
}

TEST(a_tree_arrives_with_its_types_modes_and_times)
{
	assert_int_equal(copy("src", "out"), 0);
	SHELL("list() { find src -printf '%p %M %T@ %l\n' | sort; };"
	      "[ \"$(list)\" = \"$(cd out && list)\" ] && cmp src/big out/src/big");
}

TEST(paths_mean_what_they_mean_to_docker)
{
	assert_int_equal(copy("src", "new"), 0);
	assert_int_equal(copy("src/.", "outside"), 0);
	assert_int_equal(copy("src/big", "out"), 0);
	assert_int_equal(copy("src/big", "out/renamed"), 0);
	assert_int_equal(copy("src/sub/empty", "out/big"), 0);
	SHELL("[ -f new/big -a -f outside/big -a -s out/renamed -a -f out/big -a ! -s out/big ]");
	assert_int_equal(copy("src", "out/big"), -1);
	assert_contains(error.message, "directory to the file");
	assert_int_equal(copy("src/big", "missing/"), -1);
	assert_int_equal(copy("src/big", "missing/file"), -1);
	assert_int_equal(copy("missing", "out"), -1);
	assert_int_equal(copy("/dev/null", "out"), -1);
	assert_int_equal(copy("/proc/version", "out"), -1);
}

TEST(an_untrusted_tree_chooses_neither_its_name_nor_set_id_bits)
{
	tree_send(wire, "src/big", TREE_VERSION, &notes, &error);
	assert_int_equal(receive("out", "/zone/asked"), 0);
	SHELL("[ \"$(ls out)\" = asked -a \"$(stat -c %a out/asked)\" = 751 ]");
}

TEST(an_untrusted_link_never_becomes_the_destination)
{
	tree_send(wire, "src/link", TREE_VERSION, &notes, &error);
	assert_int_equal(receive("new", "/zone/asked"), -1);
	assert_contains(error.message, "asked is a symbolic link");
	assert_int_equal(receive("src/big", "/zone/asked"), -1);
	assert_int_equal(receive("out", "/zone/asked"), 0);
	SHELL("[ ! -L new -a -s src/big -a -L out/asked ]");
}

static void assert_noted(const char *fragment)
{
	for (size_t i = 0; i < notes.count && i < TREE_NOTES_MAX_LINES; i++)
		if (strstr(notes.lines[i], fragment))
			return;
	fail_msg("no note has \"%s\"", fragment);
}

TEST(hard_links_and_attributes_are_kept)
{
	char value[8];

	SHELL("ln src/big src/sub/again && ln src/big outside/third && ln src/fifo src/pipe");
	assert_false(setxattr("src/big", "user.a", "1\0002", 3, 0) ||
		     setxattr("src/sub", "user.b", "", 0, 0) || chmod("src/big", 0444));
	assert_int_equal(copy("src/.", "out"), 0);
	SHELL("[ out/big -ef out/sub/again -a out/fifo -ef out/pipe -a $(stat -c %h out/big) = 2 ]");
	assert_int_equal(getxattr("out/big", "user.a", value, sizeof(value)), 3);
	assert_memory_equal(value, "1\0002", 3);
	assert_int_equal(getxattr("out/sub", "user.b", value, sizeof(value)), 0);
	assert_int_equal(notes.count, 0);
}

TEST(the_first_version_still_travels_and_says_what_it_loses)
{
	SHELL("ln src/big src/sub/again");
	assert_int_equal(setxattr("src/sub", "user.b", "", 0, 0), 0);
	assert_int_equal(tree_send(wire, "src", TREE_OLDEST_VERSION, &notes, &error), 0);
	assert_int_equal(receive("out", NULL), 0);
	SHELL("cmp out/src/big out/src/sub/again && [ ! out/src/big -ef out/src/sub/again ]");
	assert_noted("a hard link became a file of its own");
	assert_noted("src/sub: its attributes were left out");
}

TEST(what_stays_behind_is_named_or_counted)
{
	struct tree_notes passed_on = {0};
	char name[32], *printed;
	size_t length;

	for (int i = 0; i < TREE_NOTES_MAX_LINES + 5; i++) {
		(void)snprintf(name, sizeof(name), "src/sub/\n%d", i);
		assert_int_equal(mknod(name, S_IFSOCK | 0600, 0), 0);
	}
	assert_int_equal(copy("src", "out"), 0);
	assert_noted("src/sub/\\u000a");
	assert_noted("a socket was left out");
	FILE *stream = open_memstream(&printed, &length);

	tree_notes_print(&notes, "", stream);
	assert_int_equal(fclose(stream), 0);
	assert_contains(printed, "\n5 more things");
	tree_notes_take(&passed_on, printed);
	assert_int_equal(passed_on.count, TREE_NOTES_MAX_LINES + 5);
	free(printed);
}

TEST(a_copy_fails_with_the_zones_reason)
{
	struct vmm_exit ending = {VMM_PROTOCOL_VERSION, VMM_REASON_EXITED, ALCOVE_CODE_FAILED,
				  .text = "why"};
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	assert_int_equal(stream_send(ends[1], STREAM_EXIT, &ending, sizeof(ending)), 0);
	close(ends[1]);
	assert_int_equal(tree_copy_in(ends[0], "src", &notes, &error), -1);
	close(ends[0]);
	assert_int_equal(error.code, EIO);
	assert_string_equal(error.message, "in the zone: why");
}

static void put_number(uint32_t number)
{
	(void)fwrite(&number, sizeof(number), 1, wire);
}

static void put_header(mode_t mode, const char *name, size_t size)
{
	struct tree_entry entry = {mode, strlen(name), size, 0, 0};

	(void)fwrite(&entry, sizeof(entry), 1, wire);
	(void)fputs(name, wire);
}

static void put_entry(mode_t mode, const char *name, const char *contents)
{
	put_header(mode, name, strlen(contents));
	(void)fputs(contents, wire);
}

/* An empty entry of version 2. */
static void put_numbered(mode_t mode, const char *name, uint32_t number)
{
	put_header(mode, name, 0);
	put_number(number);
}

TEST(attributes_that_give_power_do_not_leave_a_zone)
{
	static const char *const names[] = {"security.capability", "security.selinux",
					    "trusted.any",	   "user.overlay.redirect",
					    "user.kept",	   "user."};
	scoped_xattr_list struct xattr_list list = {0};
	char kept[100];

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		xattr_list_add(&list, &(struct xattr){names[i], "v", 1});
	put_number(TREE_VERSION);
	put_numbered(S_IFREG | 04755, "f", 0);
	put_number(list.length);
	(void)fwrite(list.bytes, 1, list.length, wire);
	assert_int_equal(receive("out", "f"), 0);
	assert_int_equal(getxattr("out/f", "user.kept", kept, sizeof(kept)), 1);
	assert_int_equal(getxattr("out/f", "trusted.any", kept, sizeof(kept)), -1);
	assert_int_equal(getxattr("out/f", "user.overlay.redirect", kept, sizeof(kept)), -1);
	assert_noted("f: the attribute security.capability does not leave");
	assert_noted("f: cannot keep the attribute user.:");
	assert_noted("f: set-id bits");
	assert_int_equal(notes.count, 6);
}

static void begin_numbered_tree(void)
{
	rewind(wire);
	put_number(TREE_VERSION);
	put_numbered(S_IFDIR | 0755, "d", 0);
}

static int end_numbered_tree(void)
{
	put_header(0, "", 0);
	put_number(0);
	return receive("out", "d");
}

TEST(a_hard_link_names_only_a_file_of_the_same_copy)
{
	SHELL("echo secret >outside/x");
	begin_numbered_tree();
	put_numbered(S_IFREG | 0644, "early", 2);
	assert_int_equal(end_numbered_tree(), -1);
	begin_numbered_tree();
	put_header(S_IFLNK, "way", strlen("../../outside/x"));
	put_number(1);
	(void)fputs("../../outside/x", wire);
	put_number(0);
	put_numbered(S_IFREG | 0777, "through", 1);
	assert_int_equal(end_numbered_tree(), 0);
	SHELL("[ -L out/d/through -a $(stat -c %h outside/x) = 1 -a ! -x outside/x ]");
}

static void begin_tree(void)
{
	rewind(wire);
	put_number(TREE_OLDEST_VERSION);
	put_entry(S_IFDIR | 0755, "d", "");
}

static int end_tree(void)
{
	put_entry(0, "", "");
	put_entry(0, "", "");
	return receive("out", "d");
}

TEST(nothing_is_written_outside_the_destination)
{
	static const char *const names[] = {"../../outside/x", "..", ".", ""};

	for (int i = 0; i < 4; i++) {
		begin_tree();
		put_entry(S_IFDIR | 0755, names[i], "");
		assert_int_equal(end_tree(), -1);
	}
	begin_tree();
	put_entry(S_IFLNK, "way", "../../outside");
	put_entry(S_IFDIR | 0755, "way", "");
	put_entry(S_IFREG | 0644, "x", "escaped");
	assert_int_equal(end_tree(), -1);
	begin_tree();
	put_entry(S_IFLNK, "file", "../../outside/x");
	put_entry(S_IFREG | 0644, "file", "kept");
	assert_int_equal(end_tree(), 0);
	SHELL("[ -z \"$(ls outside)\" -a \"$(cat out/d/file)\" = kept ]");
}

TEST(devices_endless_depth_and_truncation_are_refused)
{
	begin_tree();
	assert_int_equal(receive("out", "d"), -1);
	begin_tree();
	put_entry(S_IFBLK | 0666, "disk", "");
	assert_int_equal(end_tree(), -1);
	begin_tree();
	for (int i = 0; i < TREE_MAX_DEPTH; i++)
		put_entry(S_IFDIR | 0755, "d", "");
	for (int i = 0; i < TREE_MAX_DEPTH; i++)
		put_entry(0, "", "");
	assert_int_equal(end_tree(), -1);
}

static void assert_old_file_is_alone(const char *name)
{
	scoped_memory char *script =
		memory_printf("[ \"$(ls -A out)\" = %s ] && grep -qx old out/%s", name, name);

	SHELL(script);
}

TEST(a_copy_that_is_cut_short_leaves_the_old_file_and_nothing_else)
{
	static const char *const sources[] = {"src/big", "src/link", "src/fifo"};

	SHELL("echo old >out/kept");
	for (size_t i = 0; i < ARRAY_LENGTH(sources); i++) {
		rewind(wire);
		assert_int_equal(tree_send(wire, sources[i], TREE_VERSION, &notes, &error), 0);
		for (long length = ftell(wire) - 1; length; length = length * 7 / 8) {
			assert_int_equal(ftruncate(fileno(wire), length), 0);
			assert_int_equal(receive("out/kept", NULL), -1);
			assert_int_equal(receive("out/new", NULL), -1);
			assert_old_file_is_alone("kept");
		}
	}
}

static ssize_t read_then_die(void *cookie, char *bytes, size_t length)
{
	(void)cookie;
	if (ftell(wire) > TREE_CHUNK_BYTES * 2L)
		(void)raise(SIGKILL);
	return (ssize_t)fread(bytes, 1, length, wire);
}

TEST(a_receiver_that_is_killed_leaves_the_old_file_and_nothing_else)
{
	int status;

	SHELL("echo old >out/big");
	assert_int_equal(tree_send(wire, "src/big", TREE_VERSION, &notes, &error), 0);
	rewind(wire);
	if (!fork())
		_exit(tree_receive(
			fopencookie(NULL, "r", (cookie_io_functions_t){.read = read_then_die}),
			"out", NULL, &notes, &error));
	assert_true(wait(&status) > 0 && WIFSIGNALED(status));
	assert_old_file_is_alone("big");
}

TEST(a_second_copy_replaces_every_kind_but_a_folder)
{
	SHELL("ln src/big src/sub/again");
	assert_int_equal(copy("src", "out"), 0);
	SHELL("ln out/src/big outside/old && echo new >src/big");
	assert_int_equal(copy("src", "out"), 0);
	SHELL("[ \"$(find src | sort)\" = \"$(cd out && find src | sort)\" ] &&"
	      "cmp src/big out/src/sub/again && ! cmp -s src/big outside/old");
	SHELL("mkdir out/big");
	assert_int_equal(copy("src/big", "out"), -1);
	assert_int_equal(error.code, EISDIR);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TREE_TEST(a_tree_arrives_with_its_types_modes_and_times),
		TREE_TEST(paths_mean_what_they_mean_to_docker),
		TREE_TEST(an_untrusted_tree_chooses_neither_its_name_nor_set_id_bits),
		TREE_TEST(an_untrusted_link_never_becomes_the_destination),
		TREE_TEST(hard_links_and_attributes_are_kept),
		TREE_TEST(the_first_version_still_travels_and_says_what_it_loses),
		TREE_TEST(what_stays_behind_is_named_or_counted),
		TREE_TEST(a_copy_fails_with_the_zones_reason),
		TREE_TEST(attributes_that_give_power_do_not_leave_a_zone),
		TREE_TEST(a_hard_link_names_only_a_file_of_the_same_copy),
		TREE_TEST(nothing_is_written_outside_the_destination),
		TREE_TEST(devices_endless_depth_and_truncation_are_refused),
		TREE_TEST(a_copy_that_is_cut_short_leaves_the_old_file_and_nothing_else),
		TREE_TEST(a_receiver_that_is_killed_leaves_the_old_file_and_nothing_else),
		TREE_TEST(a_second_copy_replaces_every_kind_but_a_folder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
