/* The parts of volumes and host directories that work on a plain folder. */
#include "check.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "init/storage/seed.h"
#include "share/id_map.h"

static struct error error;
static char folder[] = "/tmp/alcove-test-XXXXXX";

static void assert_map(uint32_t one, uint32_t other, const char *expected)
{
	char text[ID_MAP_BYTES];

	id_map_format((struct id_swap){one, other}, text);
	assert_string_equal(text, expected);
}

static void a_swap_leaves_every_other_id_alone(void **state)
{
	(void)state;
	assert_map(0, 0, "0 0 1\n1 1 4294967294\n");
	assert_map(1, 0, "0 1 1\n1 0 1\n2 2 4294967293\n");
	assert_map(5, UINT32_MAX - 1, "0 0 5\n5 4294967294 1\n6 6 4294967288\n4294967294 5 1\n");
}

static void only_an_empty_volume_is_seeded(void **state)
{
	char target[8] = "";
	struct stat file;

	(void)state;
	assert_false(mkdir("image", 0700) || mkdir("image/sub", 0700) || mkdir("data", 0700) ||
		     symlink("sub", "image/link") || chmod("image", 01750) ||
		     file_replace(AT_FDCWD, "image/sub/file", "text", false, &error));
	/* What an earlier attempt left. */
	assert_false(mkdir("seed", 0700) || mkdir("seed/half", 0700));
	assert_int_equal(seed_if_empty(AT_FDCWD, "data", "image", &error), 0);

	scoped_memory char *text = file_read_text(AT_FDCWD, "data/sub/file", 100, &error);

	assert_string_equal(text, "text");
	assert_int_equal(readlink("data/link", target, sizeof(target)), 3);
	assert_int_equal(stat("data", &file), 0);
	assert_int_equal(file.st_mode & ALLPERMS, 01750);
	assert_int_equal(access("data/half", F_OK), -1);

	assert_int_equal(unlink("data/link"), 0);
	assert_int_equal(seed_if_empty(AT_FDCWD, "data", "image", &error), 0);
	assert_int_equal(lstat("data/link", &file), -1);
}

static void a_seed_keeps_hard_links_and_attributes(void **state)
{
	struct stat first, second;
	char value[8];

	(void)state;
	assert_false(mkdir("rich", 0700) || mkdir("rich/a", 0700) || mkdir("rich/b", 0700) ||
		     mkdir("volume", 0700) || mknod("rich/a/one", S_IFREG | 0600, 0) ||
		     link("rich/a/one", "rich/b/two") || link("rich/a/one", "elsewhere") ||
		     setxattr("rich/a/one", "user.file", "f\0f", 3, 0) ||
		     setxattr("rich/b", "user.folder", "", 0, 0) ||
		     setxattr("rich", "user.root", "r", 1, 0));
	assert_int_equal(seed_if_empty(AT_FDCWD, "volume", "rich", &error), 0);
	assert_int_equal(stat("volume/a/one", &first), 0);
	assert_int_equal(stat("volume/b/two", &second), 0);
	assert_int_equal(first.st_ino, second.st_ino);
	assert_int_equal(first.st_nlink, 2);
	assert_int_equal(getxattr("volume/b/two", "user.file", value, sizeof(value)), 3);
	assert_memory_equal(value, "f\0f", 3);
	assert_int_equal(getxattr("volume/b", "user.folder", value, sizeof(value)), 0);
	assert_int_equal(getxattr("volume", "user.root", value, sizeof(value)), 1);
}

static int enter_folder(void **state)
{
	(void)state;
	return !mkdtemp(folder) || chdir(folder);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
	(void)file, (void)type, (void)place;
	return remove(path);
}

static int remove_folder(void **state)
{
	(void)state;
	return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_swap_leaves_every_other_id_alone),
		cmocka_unit_test(only_an_empty_volume_is_seeded),
		cmocka_unit_test(a_seed_keeps_hard_links_and_attributes),
	};

	return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
