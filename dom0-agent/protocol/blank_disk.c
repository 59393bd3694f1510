#include "protocol/blank_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/spawn.h"

#define MKE2FS "/sbin/mke2fs"
#define BLOCK_BYTES 4096
#define CHUNK_BYTES (16 * (size_t)BLOCK_BYTES)

/* Leaves out whatever would make mke2fs, or the first mount, write more than a few blocks. */
static char *const mke2fs_arguments[] = {"mke2fs",
					 "-q",
					 "-F",
					 "-t",
					 "ext4",
					 "-T",
					 "default",
					 "-b",
					 "4096",
					 "-m",
					 "0",
					 "-O",
					 "sparse_super2,^resize_inode,^orphan_file",
					 "-E",
					 "assume_storage_prezeroed=1,nodiscard,num_backup_sb=0",
					 "/proc/self/fd/0",
					 NULL};

static int run_mke2fs(int fd, struct error *error)
{
	struct spawn spawn = {.path = MKE2FS,
			      .arguments = mke2fs_arguments,
			      .fds = (int[]){fd, STDOUT_FILENO, STDERR_FILENO},
			      .fd_count = 3};
	int status = spawn_run(&spawn, -1, -1, error);

	if (status < 0)
		return error_set(error, error->code, "cannot run " MKE2FS ": %s; install e2fsprogs",
				 strerror(error->code));
	if (status)
		return error_set(error, EIO, "mke2fs failed; the agent's log has its message");
	return 0;
}

static bool is_zero(const char *bytes, size_t length)
{
	return !bytes[0] && !memcmp(bytes, bytes + 1, length - 1);
}

/* Writes each run of blocks that are not all zero. */
static int write_sparsely(int fd, const char *chunk, size_t length, off_t offset)
{
	size_t start = 0;

	for (size_t end = 0; end <= length; end += BLOCK_BYTES) {
		if (end < length && !is_zero(chunk + end, BLOCK_BYTES))
			continue;
		ssize_t run = (ssize_t)(end - start);

		/* Stays if the write is short. */
		errno = ENOSPC;
		if (run && pwrite(fd, chunk + start, (size_t)run, offset + (off_t)start) != run)
			return -1;
		start = end + BLOCK_BYTES;
	}
	return 0;
}

static int copy_sparsely(int from, int to, uint64_t bytes)
{
	scoped_memory char *chunk = memory_resize(NULL, CHUNK_BYTES);
	off_t offset = 0;

	if (ftruncate(to, (off_t)bytes) < 0)
		return -1;
	while ((offset = lseek(from, offset, SEEK_DATA)) >= 0) {
		ssize_t got = pread(from, chunk, CHUNK_BYTES, offset);

		if (got <= 0 || write_sparsely(to, chunk, (size_t)got, offset) < 0)
			return -1;
		offset += got;
	}
	return errno == ENXIO ? 0 : -1;
}

/* The file gets its name only when it is whole and durable. */
static int make_original(int cache_fd, const char *name, uint64_t bytes, struct error *error)
{
	scoped_fd int scratch = memfd_create("blank-disk", MFD_CLOEXEC);
	scoped_fd int original = openat(cache_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (scratch < 0 || original < 0 || ftruncate(scratch, (off_t)bytes) < 0)
		return error_from_errno(error, "cannot make a blank disk");
	if (run_mke2fs(scratch, error) < 0)
		return -1;
	scoped_memory char *path = memory_printf("/proc/self/fd/%d", original);

	if (copy_sparsely(scratch, original, bytes) < 0 || fsync(original) < 0 ||
	    (linkat(AT_FDCWD, path, cache_fd, name, AT_SYMLINK_FOLLOW) < 0 && errno != EEXIST))
		return error_from_errno(error, "cannot store a blank disk");
	return take_fd(&original);
}

int blank_disk_write(int cache_fd, int disk_fd, uint64_t bytes, struct error *error)
{
	if (bytes < BLANK_DISK_MIN_BYTES || bytes > BLANK_DISK_MAX_BYTES)
		return error_set(error, EINVAL, "a zone's disk must be between 16 MiB and 1 TiB");
	bytes -= bytes % BLOCK_BYTES;

	scoped_memory char *name = memory_printf("blank-v1-%" PRIu64, bytes);
	scoped_fd int original = openat(cache_fd, name, O_RDONLY | O_CLOEXEC);

	if (original < 0)
		original = make_original(cache_fd, name, bytes, error);
	if (original < 0)
		return -1;
	if (copy_sparsely(original, disk_fd, bytes) < 0)
		return error_from_errno(error, "cannot write the zone's disk");
	return 0;
}
