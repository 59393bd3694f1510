#include "review/apply.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "base/memory.h"
#include "base/scope.h"
#include "review/compare.h"

#define ACCESS_LIST "system.posix_acl_access"

/* An item's place on the host. */
struct spot {
	const struct review *review;
	const struct item *item;
	int folder;
	const char *name, *draft;
};

/* These return -1 with errno, which is EEXIST if the host has changed the path. */
typedef int step(const struct spot *spot);

/* Just before its file is destroyed, since copying and syncing can take long. */
static int check_host(const struct spot *spot)
{
	if (compare_still_holds(spot->review, spot->item))
		return 0;
	errno = EEXIST;
	return -1;
}

static bool is_replaced(const struct item *item)
{
	return item->host.mode && item->status != 'D' &&
	       !S_ISDIR(item->host.mode) == !S_ISDIR(item->mode);
}

static int remove_old(const struct spot *spot)
{
	return check_host(spot)
		       ?: unlinkat(spot->folder, spot->name,
				   S_ISDIR(spot->item->host.mode) ? AT_REMOVEDIR : 0);
}

/* As far as the caller may: root's new files would otherwise lock the tree's owner out. */
static void hand_over(const struct spot *spot, int at, const char *name)
{
	struct stat model;

	if (is_replaced(spot->item)
		    ? !fstatat(spot->folder, spot->name, &model, AT_SYMLINK_NOFOLLOW)
		    : !geteuid() && !fstat(spot->folder, &model))
		(void)!fchownat(at, name, model.st_uid, model.st_gid,
				AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

/* Without its access list, a file's group could gain rights. */
static int keep_attributes(const struct spot *spot, int fd)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	scoped_memory char *old = memory_printf("/proc/self/fd/%d/%s", spot->folder, spot->name);
	ssize_t end = is_replaced(spot->item) ? llistxattr(old, names, sizeof(names)) : 0;

	for (const char *name = names; name - names < end; name += strlen(name) + 1) {
		bool is_kept =
			!strcmp(name, ACCESS_LIST) || !strncmp(name, "user.", strlen("user."));
		ssize_t length = is_kept ? lgetxattr(old, name, value, sizeof(value)) : -1;

		if (length >= 0 && fsetxattr(fd, name, value, (size_t)length, 0))
			return -1;
	}
	return 0;
}

/* The spool's holes stay holes. */
static int copy_contents(const struct spot *spot, int fd)
{
	int spool = spot->review->spool;
	off_t start = (off_t)spot->item->offset, end = start + (off_t)spot->item->size;

	for (off_t at = start; (at = lseek(spool, at, SEEK_DATA)) >= 0 && at < end;) {
		off_t stop = MIN(lseek(spool, at, SEEK_HOLE), end);

		if (lseek(fd, at - start, SEEK_SET) < 0 ||
		    sendfile(fd, spool, &at, (size_t)(stop - at)) <= 0)
			return -1;
	}
	return ftruncate(fd, end - start);
}

static int take_name(const struct spot *spot)
{
	return check_host(spot) ?: renameat(spot->folder, spot->draft, spot->folder, spot->name);
}

static int write_file(const struct spot *spot)
{
	scoped_fd int fd = openat(spot->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	bool is_unnamed = fd >= 0, replaces = is_replaced(spot->item);

	/* Not every file system has files without a name. */
	if (!is_unnamed && errno == EOPNOTSUPP)
		fd = openat(spot->folder, spot->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			    0600);
	if (fd < 0 || copy_contents(spot, fd) || keep_attributes(spot, fd))
		return -1;
	hand_over(spot, fd, "");
	if (fchmod(fd, spot->item->mode & ACCESSPERMS) || (replaces && fdatasync(fd)))
		return -1;

	scoped_memory char *self = memory_printf("/proc/self/fd/%d", fd);

	if (is_unnamed && linkat(AT_FDCWD, self, spot->folder, replaces ? spot->draft : spot->name,
				 AT_SYMLINK_FOLLOW))
		return -1;
	return is_unnamed && !replaces ? 0 : take_name(spot);
}

static int write_link(const struct spot *spot)
{
	if (symlinkat(spot->item->target, spot->folder, spot->draft))
		return -1;
	hand_over(spot, spot->folder, spot->draft);
	return take_name(spot);
}

static void remove_draft(const struct spot *spot)
{
	int code = errno;

	(void)unlinkat(spot->folder, spot->draft, 0);
	errno = code;
}

static int write_new(const struct spot *spot)
{
	const struct item *item = spot->item;

	if (S_ISDIR(item->mode)) {
		if (mkdirat(spot->folder, spot->name, (item->mode & ACCESSPERMS) | S_IRWXU))
			return -1;
		hand_over(spot, spot->folder, spot->name);
		return 0;
	}
	remove_draft(spot);
	if (!(S_ISREG(item->mode) ? write_file : write_link)(spot))
		return 0;
	remove_draft(spot);
	return -1;
}

static int change_mode(const struct spot *spot, mode_t mode)
{
	struct stat status;

	return fstatat(spot->folder, spot->name, &status, AT_SYMLINK_NOFOLLOW)
		       ?: fchmodat(spot->folder, spot->name,
				   (status.st_mode & (S_ISGID | S_ISVTX)) | (mode & ACCESSPERMS),
				   AT_SYMLINK_NOFOLLOW);
}

static int set_folder_mode(const struct spot *spot)
{
	return change_mode(spot, spot->item->mode);
}

/* If this fails, so does the step that needed it. */
static int open_folder_up(const struct spot *spot)
{
	const struct item *item = spot->item;

	(void)change_mode(spot, (S_ISDIR(item->mode) ? item->mode : item->host.mode) | S_IRWXU);
	return 0;
}

static int take_step(const struct review *review, const struct item *item, step *act,
		     struct error *error)
{
	scoped_memory char *path = memory_printf("%s", item->path);
	scoped_memory char *name = review_name(review, item);
	const char *slash = strrchr(item->path, '/');
	scoped_fd int folder = review_open_beneath(&review->sources[item->mount], dirname(path),
						   O_PATH | O_DIRECTORY);
	struct spot spot = {review, item, folder, slash ? slash + 1 : item->path,
			    review->draft_name};

	if (folder >= 0 && !act(&spot))
		return 0;
	return errno == EEXIST
		       ? error_set(error, EBUSY, "%s has changed on the host just now", name)
		       : error_from_errno(error, "cannot write %s", name);
}

static bool is_wanted(const struct item *item)
{
	return item->status && item->is_chosen && !item->is_done;
}

int apply_changes(struct review *review, struct error *error)
{
	/* A read-only folder that is to go or to get another mode may first need work within. */
	for_each(item, review->items)
		if (is_wanted(item) && item->changes_within && S_ISDIR(item->host.mode) &&
		    !(item->host.mode & S_IWUSR) && take_step(review, item, open_folder_up, error))
			return -1;
	for_each_item_backwards(item, review) {
		if (!is_wanted(item) || !item->host.mode || is_replaced(item))
			continue;
		if (take_step(review, item, remove_old, error))
			return -1;
		item->is_done = item->status == 'D';
		memset(&item->host, 0, sizeof(item->host));
	}
	for_each_item(item, review) {
		if (!is_wanted(item) || (S_ISDIR(item->mode) && is_replaced(item)))
			continue;
		if (take_step(review, item, write_new, error))
			return -1;
		item->is_done = !S_ISDIR(item->mode);
	}
	/* Last, since a folder may lose the right to be written in. */
	for_each_item_backwards(item, review) {
		if (is_wanted(item) && take_step(review, item, set_folder_mode, error))
			return -1;
		item->is_done |= is_wanted(item);
	}
	for (size_t i = 0; i < review->source_count; i++)
		if (syncfs(review->sources[i].fd))
			return error_from_errno(error, "cannot write %s", review->sources[i].path);
	return 0;
}
