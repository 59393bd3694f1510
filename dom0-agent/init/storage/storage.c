#include "init/storage/storage.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/array.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/mounting.h"

/* The rest of the disk's layout; the number is its version. */
#define WORK STORAGE_DISK "/work-1"
#define ENGINE_PREFIX "engine-1-"
/* ext4 refuses writes a little before the last block goes. */
#define NEARLY_FULL_BLOCKS 256
#define QUIET_US 1000
#define MAX_STATISTICS_BYTES 16384

/* The root of an overlay shows the upper folder's owner and mode. */
static int make_upper(struct error *error)
{
	struct stat image;

	if (mkdir(STORAGE_UPPER, 0755) < 0 && errno == EEXIST)
		return 0;
	if (stat(STORAGE_IMAGE, &image) < 0 ||
	    chown(STORAGE_UPPER, image.st_uid, image.st_gid) < 0 ||
	    chmod(STORAGE_UPPER, image.st_mode & ALLPERMS) < 0)
		return error_from_errno(error, "cannot prepare the zone's disk");
	return 0;
}

/* SquashFS fills a whole block for each fault. Reading around it as well doubles a start's work. */
int storage_prepare(struct error *error)
{
	scoped_fd int image = open("/dev/vda", O_RDONLY | O_CLOEXEC);

	if (image < 0 || ioctl(image, BLKRASET, 0) < 0)
		return error_from_errno(error, "cannot set up the image's device");
	return 0;
}

int storage_mount_image(struct error *error)
{
	static bool is_mounted;

	if (!is_mounted &&
	    mounting_add_from("/dev/vda", "squashfs", STORAGE_IMAGE, MS_RDONLY, NULL, error) < 0)
		return error_wrap(error, "the image is damaged; load it again");
	is_mounted = true;
	return 0;
}

int storage_mount_disks(struct error *error)
{
	if (storage_mount_image(error) < 0)
		return -1;
	if (mounting_add_from("/dev/vdb", "ext4", STORAGE_DISK, 0, STORAGE_EXT4_OPTIONS, error) < 0)
		return error_wrap(error, "the zone's disk is damaged");
	return make_upper(error) < 0 ? -1 : mounting_make_folder(WORK, error);
}

int storage_mount_root(const char *layer, struct error *error)
{
	scoped_memory char *options =
		memory_printf("lowerdir=%s%s" STORAGE_IMAGE ",upperdir=" STORAGE_UPPER
			      ",workdir=" WORK ",redirect_dir=on",
			      layer ?: "", layer ? ":" : "");

	return mounting_add("overlay", STORAGE_ROOT, 0, options, error);
}

int storage_open_disk(void)
{
	return open(STORAGE_DISK, O_PATH | O_CLOEXEC);
}

static bool is_empty_folder(const char *path)
{
	DIR *listing = opendir(path);
	size_t count = 0;

	if (!listing)
		return false;
	while (count <= 2 && readdir(listing))
		count++;
	closedir(listing);
	return count <= 2;
}

int storage_serve_engines(int disk, struct error *error)
{
	static const char *const names[] = {"docker", "containerd", "containers"};
	struct error ignored;

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		scoped_memory char *place = memory_printf("/var/lib/%s", names[i]);
		scoped_memory char *folder = memory_printf(ENGINE_PREFIX "%s", names[i]);
		/* A zone that has filled its disk must still start. */
		bool is_served = faccessat(disk, folder, F_OK, 0) == 0 ||
				 (mounting_make_folder(place, &ignored) == 0 &&
				  is_empty_folder(place) && mkdirat(disk, folder, 0755) == 0);

		if (is_served && mounting_bind(disk, folder, place, 0, error) < 0)
			return -1;
	}
	return 0;
}

/* ext4 discards freed blocks from a work queue, after the commit, and no call waits for that. */
void storage_await_discards(void)
{
	scoped_memory char *before = NULL;

	for (struct error ignored;; usleep(QUIET_US)) {
		scoped_memory char *earlier = before;

		before =
			file_read_text(AT_FDCWD, "/proc/diskstats", MAX_STATISTICS_BYTES, &ignored);
		if (!before || (earlier && !strcmp(earlier, before)))
			return;
	}
}

bool storage_flush(void)
{
	scoped_fd int fd = open(STORAGE_DISK, O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || syncfs(fd) < 0)
		return false;
	storage_await_discards();
	return true;
}

bool storage_is_full(void)
{
	struct statfs status;

	return statfs(STORAGE_DISK, &status) == 0 &&
	       (status.f_bavail < NEARLY_FULL_BLOCKS || !status.f_ffree);
}
