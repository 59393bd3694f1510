#include "init/storage/refresher.h"

#include <alcove/refresh.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/scope.h"
#include "init/storage/listers.h"

/* The kernel's FILEID_INO64_GEN: both halves of a node's id, and a generation that is always 0. */
#define HANDLE_TYPE 0x81
#define HANDLE_WORDS 3
#define ROOT_NODE 1
#define SHORTAGE_PAUSE_US 10000
#define LIMBO_ENTRY "x"

static int tree = -1;
static const struct refresher_follower *follower;
/* A step has failed for want of memory, so its notice must be obeyed again. */
static bool is_short;

static int note(int result)
{
	is_short |= result < 0 && (errno == ENOMEM || errno == ENFILE);
	return result;
}

/*
 * link() looks its new name up afresh, and then fails, since "/" is on another mount. It holds the
 * folder's lock for that, and so also waits for older answers that are still on their way.
 */
static void refresh_name(int folder, const char *name)
{
	(void)note(linkat(AT_FDCWD, "/", folder, name, 0));
}

/* Fails unless the kernel has the node, and for a folder also a path to it. */
static int open_cached(uint64_t node, int flags)
{
	struct {
		struct file_handle handle;
		uint32_t words[HANDLE_WORDS];
	} whole = {{sizeof(whole.words), HANDLE_TYPE}, {(uint32_t)(node >> 32), (uint32_t)node}};

	return note(open_by_handle_at(tree, &whole.handle, flags | O_CLOEXEC));
}

static int open_child(int folder, const char *name, uint64_t node)
{
	refresh_name(folder, name);

	scoped_fd int held = note(openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));

	return open_cached(node, O_PATH);
}

static int open_nameless(uint64_t node)
{
	char name[ALCOVE_REFRESH_MARK_BYTES + sizeof("18446744073709551615")];

	memset(name, ALCOVE_REFRESH_NAMELESS, ALCOVE_REFRESH_MARK_BYTES);
	(void)sprintf(name + ALCOVE_REFRESH_MARK_BYTES, "%" PRIu64, node);
	return open_child(tree, name, node);
}

/* With O_PATH. The way may lead through folders that the kernel has let go of. */
static int open_node(uint64_t node)
{
	scoped_memory struct alcove_place *way = NULL;
	size_t count = 0;
	int fd = -1;

	for (uint64_t at = node;
	     at && (fd = at == ROOT_NODE ? dup(tree) : open_cached(at, O_PATH)) < 0;
	     at = way[count++].node) {
		way = memory_resize(way, (count + 1) * sizeof(*way));
		way[count] = (struct alcove_place){.node = at};
		if (note(ioctl(tree, ALCOVE_REFRESH_LOCATE, &way[count])) < 0)
			return -1;
	}
	while (count-- && fd >= 0) {
		scoped_fd int folder = fd;
		uint64_t child = count ? way[count - 1].node : node;

		/* The host may have taken the name away since the server last heard from it. */
		if (!*way[count].name || (fd = open_child(folder, way[count].name, child)) < 0)
			fd = open_nameless(child);
	}
	return fd;
}

/* Not if it has any of the shunned rights. */
static int reopen(int fd, int flags, mode_t shunned)
{
	scoped_memory char *path = memory_printf("/proc/self/fd/%d", fd);
	struct statx status;

	/* Opening anything else would have effects of its own. */
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MODE, &status) ||
	    !S_ISREG(status.stx_mode) || (status.stx_mode & shunned))
		return -1;
	return note(open(path, flags | O_NONBLOCK | O_CLOEXEC));
}

/*
 * Unlike a statx(), an empty chown() takes the inode's lock, and its answer is never passed over
 * for another that raced with it. It raises no event.
 */
static void refresh_node(const struct alcove_notice *notice)
{
	scoped_fd int fd = open_node(notice->node);

	if (fd < 0)
		return;
	(void)note(fchownat(fd, "", (uid_t)-1, (gid_t)-1, AT_EMPTY_PATH));
	if (notice->flags & ALCOVE_NOTICE_PAGES)
		scope_close(&(int){reopen(fd, O_RDONLY, 0)});
}

static void raise_events(int fd, uint8_t flags)
{
	static const struct timespec only_mtime[] = {{.tv_nsec = UTIME_OMIT},
						     {.tv_nsec = UTIME_NOW}};
	/* The zone may be about to run it, which fails while it is open for writing. */
	mode_t shunned = flags & ALCOVE_NOTICE_LATE ? S_IXUSR | S_IXGRP | S_IXOTH : 0;
	scoped_fd int writer = flags & ALCOVE_NOTICE_CLOSED ? reopen(fd, O_WRONLY, shunned) : -1;

	if (flags & ALCOVE_NOTICE_WRITTEN)
		utimensat(fd, "", only_mtime, AT_EMPTY_PATH);
	if (flags & ALCOVE_NOTICE_ATTRIBUTES)
		utimensat(fd, "", NULL, AT_EMPTY_PATH);
}

static void repeat_touch(const struct alcove_notice *notice, gid_t index)
{
	scoped_fd int place = open_node(notice->folder ?: notice->node);

	if (place < 0)
		return;
	setfsgid(index);

	scoped_fd int fd = notice->folder
				   ? openat(place, notice->names, O_PATH | O_NOFOLLOW | O_CLOEXEC)
				   : dup(place);

	if (fd >= 0)
		raise_events(fd, notice->flags);
	setfsgid(0);
}

static void repeat_naming(const struct alcove_notice *notice, gid_t index)
{
	scoped_fd int folder = open_node(notice->folder);
	bool is_folder = notice->flags & ALCOVE_NOTICE_FOLDER;
	const char *name = notice->names;
	int result = -1;

	if (folder < 0)
		return;
	/* What the kernel has there may be another name of a file that lives on. */
	if (notice->kind == ALCOVE_NOTICE_DELETED)
		refresh_name(folder, name);
	setfsgid(index);
	if (notice->kind == ALCOVE_NOTICE_DELETED)
		result = unlinkat(folder, name, is_folder ? AT_REMOVEDIR : 0);
	else if (notice->kind == ALCOVE_NOTICE_CREATED)
		result = is_folder ? mkdirat(folder, name, 0) : mknodat(folder, name, S_IFREG, 0);
	setfsgid(0);
	if (result)
		refresh_name(folder, name);
	if (follower)
		follower->note_name(folder, name);
}

static int move(int from, const char *name, int to, const char *new_name, gid_t index)
{
	setfsgid(index);

	int result = renameat(from, name, to, new_name);

	setfsgid(0);
	return result;
}

static void repeat_move(const struct alcove_notice *notice, gid_t index)
{
	const char *name = notice->names, *new_name = name + strlen(name) + 1;
	char limbo_name[ALCOVE_REFRESH_MARK_BYTES + 1] = "";
	scoped_fd int from = open_node(notice->folder);
	scoped_fd int to = open_node(notice->new_folder);
	int known = from < 0 ? to : from;

	memset(limbo_name, ALCOVE_REFRESH_LIMBO, ALCOVE_REFRESH_MARK_BYTES);

	scoped_fd int limbo =
		from < 0 || to < 0 ? openat(known, limbo_name, O_PATH | O_CLOEXEC) : -1;

	/* The first try finds no old name if the kernel has cached its absence. */
	for (int tries = 0; tries < 2; tries++) {
		if (!move(from < 0 ? limbo : from, from < 0 ? LIMBO_ENTRY : name,
			  to < 0 ? limbo : to, to < 0 ? LIMBO_ENTRY : new_name, index))
			break;
		if (from >= 0)
			refresh_name(from, name);
	}
	/* An entry that is moved keeps its time-out. */
	if (to >= 0)
		refresh_name(to, new_name);
	else if (limbo >= 0)
		refresh_name(limbo, LIMBO_ENTRY);
	if (follower) {
		follower->note_name(from, name);
		follower->note_name(to, new_name);
	}
}

/* Linux drops a file system's unused entries whenever it is configured, even with no change. */
static void shrink(void)
{
	scoped_fd int context = fspick(tree, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

	fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* A signal moves a thread that waits for an answer from a light sleep to a deep one. */
static void check_waiter(const struct alcove_notice *notice)
{
	scoped_memory char *path = memory_printf("/proc/%u/stat", notice->thread);
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	char start[64] = "";
	const char *name_end = read(fd, start, sizeof(start) - 1) > 0 ? strrchr(start, ')') : NULL;

	if (name_end && !strncmp(name_end, ") D", strlen(") D")))
		(void)ioctl(tree, ALCOVE_REFRESH_INTERRUPT, &notice->node);
}

static void obey(const struct alcove_notice *notice, gid_t index)
{
	switch (notice->kind) {
	case ALCOVE_NOTICE_NODE:
		refresh_node(notice);
		break;
	case ALCOVE_NOTICE_TOUCHED:
		repeat_touch(notice, index);
		break;
	case ALCOVE_NOTICE_MOVED:
		repeat_move(notice, index);
		break;
	case ALCOVE_NOTICE_SHRINK:
		shrink();
		break;
	case ALCOVE_NOTICE_WAITER:
		check_waiter(notice);
		break;
	case ALCOVE_NOTICE_SWEEP:
		listers_start(tree);
		break;
	case ALCOVE_NOTICE_MOMENT:
		follower->note_moment(notice->node);
		break;
	default:
		repeat_naming(notice, index);
	}
}

static void obey_all(const char *bytes, const char *end)
{
	bool has_changes = false;

	for (gid_t index = 1; bytes < end; index++) {
		const struct alcove_notice *notice = (const void *)bytes;

		has_changes |= notice->kind <= ALCOVE_NOTICE_SHRINK;
		for (is_short = false, obey(notice, index); is_short; obey(notice, index)) {
			is_short = false;
			usleep(SHORTAGE_PAUSE_US);
		}
		bytes += notice->bytes;
	}
	if (follower && has_changes)
		follower->catch_up();
}

int refresher_run(const char *path, const struct refresher_follower *given, struct error *error)
{
	static struct alcove_notices batch;

	follower = given;
	tree = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	scoped_fd int probe = open_cached(ROOT_NODE, O_PATH);
	unsigned long next = probe < 0 ? ALCOVE_REFRESH_NEXT_UNCACHED : ALCOVE_REFRESH_NEXT;

	for (;;) {
		int length = ioctl(tree, next, &batch);

		if (length >= 0)
			obey_all(batch.bytes, batch.bytes + length);
		else if (errno == ENOMEM)
			usleep(SHORTAGE_PAUSE_US);
		else
			return error_from_errno(error, "cannot learn of changes to %s", path);
	}
}
