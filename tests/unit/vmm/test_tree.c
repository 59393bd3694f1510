#include <stdlib.h>
#include <sys/stat.h>

#include "checks.h"
#include "lib/tree.h"
#include "lib/tree_format.h"

#define TREE_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
#define SHELL(script) assert_int_equal(system(script), 0)

static struct error error;
static FILE *wire;

static int setup(void **state)
{
	char path[] = "/tmp/alcove-XXXXXX";

	(void)state;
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
	return tree_receive(wire, destination, untrusted_source, &error);
}

static int copy(const char *source, const char *destination)
{
	rewind(wire);
	return tree_send(wire, source, &error) < 0 ? -1 : receive(destination, NULL);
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
	tree_send(wire, "src/big", &error);
	assert_int_equal(receive("out", "/zone/asked"), 0);
	SHELL("[ \"$(ls out)\" = asked -a \"$(stat -c %a out/asked)\" = 751 ]");
}

static void put_entry(mode_t mode, const char *name, const char *contents)
{
	struct tree_entry entry = {mode, strlen(name), strlen(contents), 0, 0};

	(void)fwrite(&entry, sizeof(entry), 1, wire);
	(void)fprintf(wire, "%s%s", name, contents);
}

static void begin_tree(void)
{
	rewind(wire);
	(void)fwrite(&(uint32_t){TREE_VERSION}, sizeof(uint32_t), 1, wire);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		TREE_TEST(a_tree_arrives_with_its_types_modes_and_times),
		TREE_TEST(paths_mean_what_they_mean_to_docker),
		TREE_TEST(an_untrusted_tree_chooses_neither_its_name_nor_set_id_bits),
		TREE_TEST(nothing_is_written_outside_the_destination),
		TREE_TEST(devices_endless_depth_and_truncation_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
