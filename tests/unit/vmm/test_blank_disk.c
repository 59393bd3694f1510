#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "checks.h"
#include "protocol/blank_disk.h"

static struct error error;

static void assert_good_disk(int cache, uint64_t bytes)
{
	scoped_fd int disk = memfd_create("disk", 0);
	scoped_memory char *check =
		memory_printf("/sbin/e2fsck -fn /dev/fd/%d >/dev/null 2>&1 &&"
			      "/sbin/dumpe2fs -h /dev/fd/%d 2>&1 | grep -q has_journal",
			      disk, disk);
	struct stat status;

	assert_int_equal(blank_disk_write(cache, disk, bytes, &error), 0);
	assert_int_equal(fstat(disk, &status), 0);
	assert_int_equal(status.st_size, bytes);
	assert_in_range(status.st_blocks * 512, 1, 256 << 10);
	assert_int_equal(system(check), 0);
}

TEST(new_and_copied_disks_are_sound_journalled_and_sparse)
{
	char path[] = "/tmp/alcove-XXXXXX";
	scoped_fd int cache = open(mkdtemp(path), O_DIRECTORY);

	assert_good_disk(cache, BLANK_DISK_MIN_BYTES);
	assert_good_disk(cache, 10ULL << 30);
	assert_good_disk(cache, 10ULL << 30);
	assert_int_equal(file_remove_directory(AT_FDCWD, path, &error), 0);
}

TEST(a_size_out_of_range_is_refused)
{
	assert_int_equal(blank_disk_write(-1, -1, BLANK_DISK_MIN_BYTES - 1, &error), -1);
	assert_contains(error.message, "between 16 MiB and 1 TiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_and_copied_disks_are_sound_journalled_and_sparse),
		cmocka_unit_test(a_size_out_of_range_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
