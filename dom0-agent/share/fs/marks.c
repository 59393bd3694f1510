#include "share/fs/marks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "base/memory.h"
#include "share/fs/settings.h"

/* Linux 6.5's, for the handles that fanotify reports. An overlay has no others. */
#ifndef AT_HANDLE_FID
#define AT_HANDLE_FID 0x200
#endif

#define FILE_EVENTS (FAN_MODIFY | FAN_ATTRIB | FAN_CLOSE_WRITE)
#define FOLDER_EVENTS                                                                              \
	(FILE_EVENTS | FAN_CREATE | FAN_DELETE | FAN_RENAME | FAN_ONDIR | FAN_EVENT_ON_CHILD)

union whole_handle {
	struct file_handle handle;
	char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

struct table marks;
static size_t max_marks;

struct fd_path fd_path(int fd)
{
	struct fd_path path;

	(void)snprintf(path.text, sizeof(path.text), "%s%d", settings.fd_folder, fd);
	return path;
}

static int read_handle(int fd, const char *name, union whole_handle *whole)
{
	int mount_id;

	whole->handle.handle_bytes = MAX_HANDLE_SZ;
	if (!name_to_handle_at(fd, name, &whole->handle, &mount_id, AT_EMPTY_PATH | AT_HANDLE_FID))
		return 0;
	return errno == EINVAL
		       ? name_to_handle_at(fd, name, &whole->handle, &mount_id, AT_EMPTY_PATH)
		       : -1;
}

uint64_t marks_key(const void *fsid, const struct file_handle *handle)
{
	return table_hash(table_hash((uint32_t)handle->handle_type, fsid, sizeof(fsid_t)),
			  handle->f_handle, handle->handle_bytes);
}

uint32_t marks_generation(int fd, const char *name)
{
	union whole_handle whole;

	return read_handle(fd, name, &whole) ? 0 : marks_key(&(fsid_t){0}, &whole.handle) >> 32 | 1;
}

void marks_allow(bool is_allowed)
{
	max_marks = is_allowed && settings.events_fd >= 0 ? settings.max_marks : 0;
}

bool marks_are_allowed(void)
{
	return max_marks;
}

bool marks_have_room(void)
{
	return marks.count < max_marks;
}

static int change_mark(unsigned int command, int fd, bool is_folder)
{
	return fanotify_mark(settings.events_fd, command, is_folder ? FOLDER_EVENTS : FILE_EVENTS,
			     is_folder ? fd : AT_FDCWD, is_folder ? "." : fd_path(fd).text);
}

struct mark *mark_add(int fd, bool is_folder, uint64_t node)
{
	union whole_handle whole;
	struct statfs system;

	if (read_handle(fd, "", &whole) || fstatfs(fd, &system) ||
	    change_mark(FAN_MARK_ADD, fd, is_folder)) {
		/* The host's own limit, fs.fanotify.max_user_marks. */
		if (errno == ENOSPC)
			max_marks = marks.count;
		return NULL;
	}

	struct mark *mark = memory_zeroed(sizeof(*mark));

	mark->node = node;
	table_add(&marks, &mark->entry, marks_key(&system.f_fsid, &whole.handle));
	return mark;
}

void mark_remove(struct mark *mark, int fd, bool is_folder)
{
	table_remove(&marks, &mark->entry);
	if (fd >= 0 && !table_find(&marks, mark->entry.key))
		(void)change_mark(FAN_MARK_REMOVE, fd, is_folder);
	free(mark);
}
