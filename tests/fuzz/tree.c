/*
 * The input is a file tree from a zone, for "alcove cp". The file system is faked, so that a
 * finding harms nothing: each call is only checked for a way out of the destination.
 */
#include "protocol/tree/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fuzz.h"
#include "protocol/tree/format.h"

#define SOURCE "wanted"

int __wrap_openat(int parent, const char *name, int flags, mode_t mode);
int __wrap_mkdirat(int parent, const char *name, mode_t mode);
int __wrap_mkfifoat(int parent, const char *name, mode_t mode);
int __wrap_unlinkat(int parent, const char *name, int flags);
int __wrap_symlinkat(const char *target, int parent, const char *name);
int __wrap_utimensat(int parent, const char *name, const struct timespec *times, int flags);
int __wrap_fchmod(int fd, mode_t mode);
int __wrap_renameat(int holder, const char *draft, int parent, const char *name);

static bool is_draft(const char *name)
{
	return !strncmp(name, TREE_DRAFT_PREFIX, strlen(TREE_DRAFT_PREFIX));
}

static int check_name(int parent, const char *name)
{
	bool is_destination = fcntl(parent, F_GETFL) & O_PATH;

	REQUIRE(*name && !strchr(name, '/') && strcmp(name, ".") && strcmp(name, ".."));
	REQUIRE(!is_destination || !strcmp(name, SOURCE) || is_draft(name));
	return 0;
}

static int check_mode(mode_t mode)
{
	REQUIRE(!(mode & (S_ISUID | S_ISGID)));
	return 0;
}

int __wrap_openat(int parent, const char *name, int flags, mode_t mode)
{
	if ((flags & O_TMPFILE) == O_TMPFILE) {
		REQUIRE(!strcmp(name, ".") && !check_mode(mode));
		/* Here only the destination itself can hold a file with no name. */
		errno = EOPNOTSUPP;
		return fcntl(parent, F_GETFL) & O_PATH ? memfd_create("entry", 0) : -1;
	}
	check_name(parent, name);
	REQUIRE(flags & O_CREAT ? (flags & O_EXCL) && !check_mode(mode) : flags & O_NOFOLLOW);
	return memfd_create("entry", 0);
}

int __wrap_mkdirat(int parent, const char *name, mode_t mode)
{
	return check_name(parent, name) || check_mode(mode);
}

int __wrap_mkfifoat(int parent, const char *name, mode_t mode)
{
	return check_name(parent, name) || check_mode(mode);
}

int __wrap_unlinkat(int parent, const char *name, int flags)
{
	REQUIRE(!flags && is_draft(name));
	return check_name(parent, name);
}

int __wrap_symlinkat(const char *target, int parent, const char *name)
{
	REQUIRE(strlen(target) < PATH_MAX);
	return check_name(parent, name);
}

int __wrap_utimensat(int parent, const char *name, const struct timespec *times, int flags)
{
	REQUIRE(times && (flags & AT_SYMLINK_NOFOLLOW));
	return check_name(parent, name);
}

int __wrap_fchmod(int fd, mode_t mode)
{
	REQUIRE(fd >= 0);
	return check_mode(mode);
}

int __wrap_renameat(int holder, const char *draft, int parent, const char *name)
{
	REQUIRE(holder == parent && is_draft(draft));
	return check_name(parent, name);
}

/* The rest take the C library's place, since nothing else in the target calls them. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int linkat(int holder, const char *first, int parent, const char *name, int flags)
{
	check_name(parent, name);
	if (holder == AT_FDCWD) {
		REQUIRE(!strncmp(first, "/proc/self/fd/", 14));
		return 0;
	}
	REQUIRE(!flags);
	check_name(holder, first);
	/* Some destinations have no hard links. */
	errno = EPERM;
	return *first == 'x' ? -1 : 0;
}

int fsetxattr(int fd, const char *name, const void *value, size_t length, int flags)
{
	REQUIRE(fd >= 0 && !flags && value && length <= TREE_MAX_XATTR_BYTES);
	REQUIRE(!strncmp(name, "user.", 5) || !strncmp(name, "system.posix_acl_", 17));
	REQUIRE(strncmp(name, "user.overlay.", 13));
	return 0;
}

int lsetxattr(const char *path, const char *name, const void *value, size_t length, int flags)
{
	REQUIRE(!strchr(path, '/'));
	return fsetxattr(0, name, value, length, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

FUZZ(input)
{
	FILE *stream = fmemopen((void *)input->bytes, input->length, "r");
	struct tree_notes notes = {0};
	struct error error;

	if (tree_receive(stream, ".", "/some/" SOURCE, &notes, &error))
		REQUIRE(error.code == EPROTO || error.code == EPERM);
	fclose(stream);
}
