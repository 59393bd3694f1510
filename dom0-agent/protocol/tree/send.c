#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/hard_links.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/xattr_list.h"
#include "protocol/tree/format.h"
#include "protocol/tree/tree.h"

struct sender {
	FILE *output;
	uint32_t version;
	struct tree_notes *notes;
	struct error *error;
	struct hard_links links;
	const char *place; /* the path of the entry, for people */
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

/* Returns 1, or 0 if this is a further name of a file that has been sent. */
static int put_header(struct sender *sender, const char *name, const struct stat *status,
		      uint64_t size)
{
	struct tree_entry entry = {status->st_mode, (uint32_t)strlen(name), size,
				   status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
	const struct linked_file *file = hard_links_meet(&sender->links, status, "");
	bool is_further = file && file->meetings > 1;
	uint32_t number = file ? file->number : 0;

	if (put(sender, &entry, sizeof(entry)) < 0 || put(sender, name, entry.name_length) < 0)
		return -1;
	if (sender->version > TREE_OLDEST_VERSION)
		return put(sender, &number, sizeof(number)) < 0 ? -1 : !is_further;
	if (is_further)
		tree_note(sender->notes, "%.200s: a hard link became a file of its own",
			  sender->place);
	return 1;
}

static int put_attributes(struct sender *sender, struct xattr_holder holder)
{
	scoped_xattr_list struct xattr_list list = {0};
	bool has_room = sender->version > TREE_OLDEST_VERSION;

	if (xattr_list_read(&list, holder) < 0)
		tree_note(sender->notes, "%.200s: cannot read its attributes: %s", sender->place,
			  strerror(errno));

	uint32_t length = has_room && list.length <= TREE_MAX_XATTR_BYTES ? list.length : 0;

	if (length != list.length)
		tree_note(sender->notes, "%.200s: its attributes were left out", sender->place);
	if (has_room && put(sender, &length, sizeof(length)) < 0)
		return -1;
	return length ? put(sender, list.bytes, length) : 0;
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
static int send_children(struct sender *sender, int fd, const char *path)
{
	const char *place = sender->place;

	if (sender->depth == TREE_MAX_DEPTH)
		return error_set(sender->error, ELOOP, "%s is nested too deeply", path);
	scoped_fd int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	DIR *folder = own < 0 ? NULL : fdopendir(own);
	const struct dirent *child;
	int result = 0;

	if (!folder)
		return error_from_errno(sender->error, "cannot list %s", path);
	take_fd(&own);
	sender->depth++;
	while (!result && (errno = 0, child = readdir(folder))) {
		if (!strcmp(child->d_name, ".") || !strcmp(child->d_name, ".."))
			continue;
		scoped_memory char *inner = memory_printf("%s/%s", place, child->d_name);

		sender->place = inner;
		result = send_entry(sender, fd, child->d_name, child->d_name);
		sender->place = place;
	}
	if (!result && errno)
		result = error_from_errno(sender->error, "cannot list %s", path);
	sender->depth--;
	closedir(folder);
	return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int send_folder(struct sender *sender, int fd, const char *path)
{
	static const struct tree_entry end_of_folder;

	if (is_kernel_file_system(fd))
		tree_note(sender->notes, "%.200s: the kernel's own files were left out",
			  sender->place);
	else if (send_children(sender, fd, path) < 0)
		return -1;
	return put(sender, &end_of_folder, sizeof(end_of_folder));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int send_opened(struct sender *sender, int parent, const char *path, const char *name)
{
	scoped_fd int fd = openat(parent, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_from_errno(sender->error, "cannot open %s", path);
	if (!sender->depth && is_kernel_file_system(fd))
		return error_set(sender->error, EINVAL, "%s is not a stored file; use cat", path);
	uint64_t size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	int is_new = put_header(sender, name, &status, size);

	if (is_new <= 0)
		return is_new;
	if (S_ISDIR(status.st_mode) ? send_folder(sender, fd, path)
				    : send_bytes(sender, fd, path, size))
		return -1;
	return put_attributes(sender, (struct xattr_holder){fd, NULL});
}

static int send_link_or_fifo(struct sender *sender, int parent, const char *path, const char *name,
			     const struct stat *status)
{
	ssize_t length =
		S_ISLNK(status->st_mode) ? readlinkat(parent, path, sender->chunk, PATH_MAX) : 0;

	if (length < 0)
		return error_from_errno(sender->error, "cannot read the link %s", path);
	int is_new = put_header(sender, name, status, (uint64_t)length);

	if (is_new <= 0)
		return is_new;
	if (put(sender, sender->chunk, (size_t)length) < 0)
		return -1;
	return put_attributes(sender, (struct xattr_holder){parent, path});
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TREE_MAX_DEPTH */
static int send_entry(struct sender *sender, int parent, const char *path, const char *name)
{
	struct stat status;

	if (fstatat(parent, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return error_from_errno(sender->error, "cannot find %s", path);
	if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
		return send_opened(sender, parent, path, name);
	if (S_ISLNK(status.st_mode) || S_ISFIFO(status.st_mode))
		return send_link_or_fifo(sender, parent, path, name, &status);
	if (!sender->depth)
		return error_set(sender->error, EINVAL, "%s is a socket or a device", path);
	tree_note(sender->notes, "%.200s: a %s was left out", sender->place,
		  S_ISSOCK(status.st_mode) ? "socket" : "device");
	return 0;
}

int tree_send(FILE *output, const char *source, uint32_t version, struct tree_notes *notes,
	      struct error *error)
{
	scoped_memory char *name = tree_root_name(source);
	struct sender sender = {.output = output,
				.version = version,
				.notes = notes,
				.error = error,
				.place = name};
	int result = put(&sender, &version, sizeof(version));

	if (!result)
		result = send_entry(&sender, AT_FDCWD, source, name);
	hard_links_free(&sender.links);
	if (!result && fflush(output))
		return error_from_errno(error, "cannot send the files");
	return result;
}
