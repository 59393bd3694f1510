/* Choosing cores and cache ways, in folders that stand in for /sys and for resctrl. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/host/cgroup.h"
#include "agent/host/cores.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/place.h"
#include "base/scope.h"
#include "check.h"

static struct error failure;
static int root;

int __real_mkdirat(int dir, const char *path, mode_t mode);
int __wrap_mkdirat(int dir, const char *path, mode_t mode);
int __real_unlinkat(int dir, const char *path, int flags);
int __wrap_unlinkat(int dir, const char *path, int flags);

static void put(const char *path, const char *text)
{
	scope_close(&(int){place_open(root, path, false, &failure)});
	assert_int_equal(file_replace(root, path, text, false, &failure), 0);
}

/* A group of resctrl's comes and goes with its files. */
int __wrap_mkdirat(int dir, const char *path, mode_t mode)
{
	int result = __real_mkdirat(dir, path, mode);
	scoped_fd int group = strstr(path, "alcove-") ? openat(dir, path, O_PATH) : -1;

	mknodat(group, "schemata", S_IFREG | 0600, 0);
	mknodat(group, "cpus_list", S_IFREG | 0600, 0);
	return result;
}

int __wrap_unlinkat(int dir, const char *path, int flags)
{
	scoped_fd int group = strstr(path, "alcove-") ? openat(dir, path, O_PATH) : -1;

	__real_unlinkat(group, "schemata", 0);
	__real_unlinkat(group, "cpus_list", 0);
	return __real_unlinkat(dir, path, flags);
}

static void expect_line(const char *path, const char *line)
{
	scoped_memory char *text = file_read_text(root, path, 4096, &failure);

	assert_non_null(text);
	*strchrnul(text, '\n') = '\0';
	assert_string_equal(text, line);
}

static cpu_set_t set_of(const char *list)
{
	put("list", list);
	return cpu_list_read(root, "list");
}

static void expect_choice(const char *free_list, uint32_t threads, const char *expected)
{
	cpu_set_t free_cpus = set_of(free_list), chosen;

	assert_int_equal(cores_choose(root, &free_cpus, threads, &chosen, &failure),
			 expected ? 0 : -1);

	scoped_memory char *text = cpu_list_format(&chosen);

	assert_string_equal(expected ? text : "", expected ?: "");
}

static void cores_go_whole_and_dom0_keeps_the_first(void **state)
{
	(void)state;
	for (int cpu = 0; cpu < 8; cpu++) {
		scoped_memory char *path =
			memory_printf("cpu%d/topology/thread_siblings_list", cpu);
		scoped_memory char *siblings = memory_printf("%d,%d\n", cpu % 4, cpu % 4 + 4);

		put(path, siblings);
	}
	expect_choice("0-7", 1, "3,7\n");
	expect_choice("0-7", 3, "2,3,6,7\n");
	expect_choice("0-2,4-7", 2, "2,6\n");
	expect_choice("0-7", 7, NULL);
	assert_int_equal(failure.code, ENOMEM);
}

static int take(const char *name, const char *cpus)
{
	cpu_set_t cores = set_of(cpus);

	return cache_share_take(root, name, &cores, 12, &failure);
}

static void shares_never_overlap_and_the_rest_has_no_gap(void **state)
{
	(void)state;
	assert_false(cache_share_is_possible(root));
	put("info/L3/cbm_mask", "fff\n");
	put("info/L3/min_cbm_bits", "2\n");
	put("schemata", "    L3:0=fff;2=fff\n    MB:0=100;2=100\n");
	assert_true(cache_share_is_possible(root));

	assert_int_equal(take("a", "11"), 0);
	assert_int_equal(take("b", "7-10"), 0);
	expect_line("alcove-a/schemata", "L3:0=3;2=3");
	expect_line("alcove-b/schemata", "L3:0=3c;2=3c");
	expect_line("alcove-b/cpus_list", "7,8,9,10");
	expect_line("schemata", "L3:0=fc0;2=fc0");
	assert_int_equal(take("c", "2-6"), -1);
	assert_int_equal(failure.code, ENOMEM);

	cache_share_give_back(root, "a");
	expect_line("schemata", "L3:0=fc0;2=fc0");
	put("someone-elses/schemata", "L3:0=1;2=0\n");
	assert_int_equal(take("d", "11"), 0);
	expect_line("alcove-d/schemata", "L3:0=c0;2=c0");
	cache_share_give_back(root, "d");
	cache_share_give_back(root, "b");
	expect_line("schemata", "L3:0=fff;2=fff");
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
	(void)file;
	(void)kind;
	(void)walk;
	return remove(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cores_go_whole_and_dom0_keeps_the_first),
		cmocka_unit_test(shares_never_overlap_and_the_rest_has_no_gap),
	};
	char folder[] = "/tmp/dedicated-XXXXXX";

	root = open(mkdtemp(folder) ?: "", O_DIRECTORY);

	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	return nftw(folder, remove_entry, 8, FTW_DEPTH) ?: failed;
}
