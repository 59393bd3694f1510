#include "init/seed.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "lib/scope.h"

#define DRAFT "seed"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define MAX_DEPTH 256

/* These return 0, or -1 with errno. */
typedef int entry_visitor(int folder, const char *name, int other_folder, int depth);

static int visit_entries(int folder, entry_visitor *visit, int other_folder, int depth)
{
	DIR *entries = fdopendir(openat(folder, ".", FOLDER_FLAGS));
	int result = 0;

	if (!entries)
		return -1;
	for (const struct dirent *entry; !result && (entry = readdir(entries));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			result = visit(folder, entry->d_name, other_folder, depth);

	int cause = errno;

	closedir(entries);
	errno = cause;
	return result;
}

static int refuse_entry(int folder, const char *name, int other_folder, int depth)
{
	(void)folder, (void)name, (void)other_folder, (void)depth;
	return -1;
}

/* The owner comes first, because a change of owner clears set-id bits. */
static int copy_attributes(const struct stat *file, int to, const char *name)
{
	if (fchownat(to, name, file->st_uid, file->st_gid, AT_SYMLINK_NOFOLLOW) ||
	    (!S_ISLNK(file->st_mode) && fchmodat(to, name, file->st_mode & ALLPERMS, 0)))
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

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it. */
static entry_visitor copy_entry;

static int copy_folder(int source, int to, const char *name, int depth)
{
	if (source < 0 || mkdirat(to, name, 0700))
		return -1;

	scoped_fd int copy = openat(to, name, FOLDER_FLAGS);

	errno = ELOOP;
	return depth > MAX_DEPTH ? -1 : visit_entries(source, copy_entry, copy, depth + 1);
}

static int copy_entry(int folder, const char *name, int other_folder, int depth)
{
	struct stat file;
	int result;

	if (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW))
		return -1;
	if (S_ISDIR(file.st_mode)) {
		scoped_fd int source = openat(folder, name, FOLDER_FLAGS);

		result = copy_folder(source, other_folder, name, depth);
	} else if (S_ISREG(file.st_mode)) {
		result = copy_file(folder, name, other_folder);
	} else if (S_ISLNK(file.st_mode)) {
		result = copy_link(folder, name, other_folder);
	} else {
		result = mknodat(other_folder, name, file.st_mode, file.st_rdev);
	}
	return result ? -1 : copy_attributes(&file, other_folder, name);
}

static int remove_entry(int folder, const char *name, int other_folder, int depth)
{
	scoped_fd int inner = openat(folder, name, FOLDER_FLAGS);

	if (inner >= 0 && visit_entries(inner, remove_entry, other_folder, depth))
		return -1;
	return unlinkat(folder, name, inner < 0 ? 0 : AT_REMOVEDIR);
}
/* NOLINTEND(misc-no-recursion) */

int seed_if_empty(int parent, const char *name, const char *source, struct error *error)
{
	scoped_fd int present = openat(parent, name, FOLDER_FLAGS);
	scoped_fd int original = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat folder;

	if (original < 0 || visit_entries(present, refuse_entry, -1, 0))
		return 0;
	(void)remove_entry(parent, DRAFT, -1, 0);
	if (fstat(original, &folder) || copy_folder(original, parent, DRAFT, 0) ||
	    copy_attributes(&folder, parent, DRAFT) || syncfs(present) ||
	    renameat(parent, DRAFT, parent, name))
		return error_from_errno(error, "cannot fill the volume from the image's %s",
					source);
	return 0;
}

int seed_copy(int source, int destination)
{
	return visit_entries(source, copy_entry, destination, 0);
}
