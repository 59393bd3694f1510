#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "lib/memory.h"
#include "lib/scope.h"
#include "lib/tree.h"
#include "lib/tree_format.h"

struct sender {
	FILE *output;
	struct error *error;
	int depth;
	char chunk[TREE_CHUNK_BYTES];
};

static int send_entry(struct sender *sender, int parent, const char *path, const char *name);

char *tree_root_name(const char *source)
{
	size_t end = strlen(source);

	while (end && source[end - 1] == '/')
		end--;
	size_t start = end;

	while (start && source[start - 1] != '/')
		start--;
	if (start == end || (end - start == 2 && !memcmp(source + start, "..", 2)))
		return memory_printf(".");
	return memory_printf("%.*s", (int)(end - start), source + start);
}

static int put(struct sender *sender, const void *bytes, size_t length)
{
	if (fwrite(bytes, 1, length, sender->output) != length)
		return error_from_errno(sender->error, "cannot send the files");
	return 0;
}

static int put_header(struct sender *sender, const char *name, const struct stat *status,
		      uint64_t size)
{
	struct tree_entry entry = {status->st_mode, (uint32_t)strlen(name), size,
				   status->st_mtim.tv_sec, status->st_mtim.tv_nsec};

	return put(sender, &entry, sizeof(entry)) < 0 ? -1 : put(sender, name, entry.name_length);
}

static int send_bytes(struct sender *sender, int fd, const char *path, uint64_t size)
{
	while (size) {
		ssize_t got =
			read(fd, sender->chunk, size < TREE_CHUNK_BYTES ? size : TREE_CHUNK_BYTES);

		if (got < 0)
			return error_from_errno(sender->error, "cannot read %s", path);
		if (got == 0)
			return error_set(sender->error, EIO, "%s shrank while it was copied", path);
		if (put(sender, sender->chunk, (size_t)got) < 0)
			return -1;
		size -= (uint64_t)got;
	}
	return 0;
}

static bool is_kernel_file_system(int fd)
{
	struct statfs status;

	return fstatfs(fd, &status) == 0 &&
	       (status.f_type == PROC_SUPER_MAGIC || status.f_type == SYSFS_MAGIC ||
		status.f_type == CGROUP2_SUPER_MAGIC);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int send_children(struct sender *sender, int *fd, const char *path)
{
	if (sender->depth == TREE_MAX_DEPTH)
		return error_set(sender->error, ELOOP, "%s is nested too deeply", path);
	DIR *folder = fdopendir(*fd);
	const struct dirent *child;
	int result = 0;

	if (!folder)
		return error_from_errno(sender->error, "cannot list %s", path);
	take_fd(fd);
	sender->depth++;
	while (!result && (errno = 0, child = readdir(folder)))
		if (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0)
			result = send_entry(sender, dirfd(folder), child->d_name, child->d_name);
	if (!result && errno)
		result = error_from_errno(sender->error, "cannot list %s", path);
	sender->depth--;
	closedir(folder);
	return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int send_opened(struct sender *sender, int parent, const char *path, const char *name)
{
	static const struct tree_entry end_of_folder;
	scoped_fd int fd = openat(parent, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_from_errno(sender->error, "cannot open %s", path);
	if (!sender->depth && is_kernel_file_system(fd))
		return error_set(sender->error, EINVAL, "%s is not a stored file; use cat", path);
	uint64_t size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;

	if (put_header(sender, name, &status, size) < 0)
		return -1;
	if (!S_ISDIR(status.st_mode))
		return send_bytes(sender, fd, path, size);
	if (!is_kernel_file_system(fd) && send_children(sender, &fd, path) < 0)
		return -1;
	return put(sender, &end_of_folder, sizeof(end_of_folder));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int send_entry(struct sender *sender, int parent, const char *path, const char *name)
{
	struct stat status;

	if (fstatat(parent, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return error_from_errno(sender->error, "cannot find %s", path);
	if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
		return send_opened(sender, parent, path, name);
	if (S_ISFIFO(status.st_mode))
		return put_header(sender, name, &status, 0);
	if (!S_ISLNK(status.st_mode))
		return sender->depth ? 0
				     : error_set(sender->error, EINVAL,
						 "%s is a socket or a device", path);
	ssize_t length = readlinkat(parent, path, sender->chunk, PATH_MAX);

	if (length < 0)
		return error_from_errno(sender->error, "cannot read the link %s", path);
	if (put_header(sender, name, &status, (uint64_t)length) < 0)
		return -1;
	return put(sender, sender->chunk, (size_t)length);
}

int tree_send(FILE *output, const char *source, struct error *error)
{
	struct sender sender = {.output = output, .error = error};
	scoped_memory char *name = tree_root_name(source);
	uint32_t version = TREE_VERSION;

	if (put(&sender, &version, sizeof(version)) < 0 ||
	    send_entry(&sender, AT_FDCWD, source, name) < 0)
		return -1;
	return fflush(output) ? error_from_errno(error, "cannot send the files") : 0;
}
