#include "init/storage/seed.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/hard_links.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/xattr_list.h"

#define DRAFT "seed"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define MAX_DEPTH 256

/* The folder that a copy is filling. */
struct target {
	int fd;
	const char *path; /* from the root */
	int depth;
	int root;
	struct hard_links *links;
};

/* These return 0, or -1 with errno. */
typedef int entry_visitor(int folder, const char *name, const struct target *target);

static int visit_entries(int folder, entry_visitor *visit, const struct target *target)
{
	DIR *entries = fdopendir(openat(folder, ".", FOLDER_FLAGS));
	int result = 0;

	if (!entries)
		return -1;
	for (const struct dirent *entry; !result && (entry = readdir(entries));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			result = visit(folder, entry->d_name, target);

	int cause = errno;

	closedir(entries);
	errno = cause;
	return result;
}

static int refuse_entry(int folder, const char *name, const struct target *target)
{
	(void)folder, (void)name, (void)target;
	return -1;
}

/* The workload has no streams yet, so what is lost is told on the console. */
static void copy_extended(struct xattr_holder from, struct xattr_holder to)
{
	scoped_xattr_list struct xattr_list list = {0};
	struct xattr each;

	if (xattr_list_read(&list, from))
		warn("cannot read the attributes of %s", to.name);
	for (size_t position = 0; xattr_list_next(&list, &position, &each);)
		if (xattr_set(to, &each))
			warn("cannot keep the attribute %s of %s", each.name, to.name);
}

/* The owner comes first, because a change of owner clears set-id bits and capabilities. */
static int copy_attributes(const struct stat *file, struct xattr_holder from, int to,
			   const char *name)
{
	if (fchownat(to, name, file->st_uid, file->st_gid, AT_SYMLINK_NOFOLLOW))
		return -1;
	copy_extended(from, (struct xattr_holder){to, name});
	if (!S_ISLNK(file->st_mode) && fchmodat(to, name, file->st_mode & ALLPERMS, 0))
		return -1;
	return utimensat(to, name, (struct timespec[]){file->st_atim, file->st_mtim},
			 AT_SYMLINK_NOFOLLOW);
}

static int copy_file(int from, const char *name, int to)
{
	scoped_fd int input = openat(from, name, O_RDONLY | O_CLOEXEC);
	scoped_fd int output = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ssize_t count = -1;

	while (input >= 0 && output >= 0 && (count = sendfile(output, input, NULL, INT_MAX)) > 0)
		continue;
	return (int)count;
}

static int copy_link(int from, const char *name, int to)
{
	static char target[PATH_MAX];
	ssize_t length = readlinkat(from, name, target, sizeof(target) - 1);

	if (length < 0)
		return -1;
	target[length] = '\0';
	return symlinkat(target, to, name);
}

static bool link_to_first(const struct linked_file *file, const struct target *target,
			  const char *name)
{
	const char *first_name;
	scoped_fd int holder = hard_links_open_holder(target->root, file->first_path, &first_name);

	if (holder >= 0 && !linkat(holder, first_name, target->fd, name, 0))
		return true;
	warn("the hard link %s becomes a file of its own", name);
	return false;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it. */
static entry_visitor copy_entry;

static int copy_folder(int from, const char *name, const struct target *target, const char *path)
{
	scoped_fd int source = openat(from, name, FOLDER_FLAGS);

	if (source < 0 || mkdirat(target->fd, name, 0700))
		return -1;

	scoped_fd int copy = openat(target->fd, name, FOLDER_FLAGS);
	struct target inner = {copy, path, target->depth + 1, target->root, target->links};

	errno = ELOOP;
	return inner.depth > MAX_DEPTH ? -1 : visit_entries(source, copy_entry, &inner);
}

static int copy_entry(int folder, const char *name, const struct target *target)
{
	scoped_memory char *path = memory_printf("%s/%s", target->path, name);
	struct stat file;
	int result;

	if (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW))
		return -1;

	const struct linked_file *linked = hard_links_meet(target->links, &file, path);

	if (linked && linked->meetings > 1 && link_to_first(linked, target, name))
		return 0;
	if (S_ISDIR(file.st_mode))
		result = copy_folder(folder, name, target, path);
	else if (S_ISREG(file.st_mode))
		result = copy_file(folder, name, target->fd);
	else if (S_ISLNK(file.st_mode))
		result = copy_link(folder, name, target->fd);
	else
		result = mknodat(target->fd, name, file.st_mode, file.st_rdev);
	return result ? -1
		      : copy_attributes(&file, (struct xattr_holder){folder, name}, target->fd,
					name);
}

static int remove_entry(int folder, const char *name, const struct target *target)
{
	scoped_fd int inner = openat(folder, name, FOLDER_FLAGS);

	if (inner >= 0 && visit_entries(inner, remove_entry, target))
		return -1;
	return unlinkat(folder, name, inner < 0 ? 0 : AT_REMOVEDIR);
}
/* NOLINTEND(misc-no-recursion) */

static int make_draft(int original, int parent)
{
	struct stat folder;

	if (fstat(original, &folder) || mkdirat(parent, DRAFT, 0700))
		return -1;

	scoped_fd int draft = openat(parent, DRAFT, FOLDER_FLAGS);

	if (draft < 0 || seed_copy(original, draft))
		return -1;
	return copy_attributes(&folder, (struct xattr_holder){original, NULL}, parent, DRAFT);
}

int seed_if_empty(int parent, const char *name, const char *source, struct error *error)
{
	scoped_fd int present = openat(parent, name, FOLDER_FLAGS);
	scoped_fd int original = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (original < 0 || visit_entries(present, refuse_entry, NULL))
		return 0;
	(void)remove_entry(parent, DRAFT, NULL);
	if (make_draft(original, parent) || syncfs(present) ||
	    renameat(parent, DRAFT, parent, name))
		return error_from_errno(error, "cannot fill the volume from the image's %s",
					source);
	return 0;
}

int seed_copy(int source, int destination)
{
	scoped_hard_links struct hard_links links = {0};

	return visit_entries(source, copy_entry,
			     &(struct target){destination, ".", 0, destination, &links});
}
