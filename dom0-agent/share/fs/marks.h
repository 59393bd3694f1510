/*
 * The server's fanotify marks. An event names a file by its file system's id and its handle, and a
 * hash of those is the mark's key. Nodes that are one file, reached through two mounts, each have a
 * mark here and share the kernel's.
 */
#ifndef ALCOVE_SHARE_FS_MARKS_H
#define ALCOVE_SHARE_FS_MARKS_H

#include <fcntl.h>
#include <stdbool.h>

#include "share/fs/table.h"

struct mark {
	struct table_entry entry;
	uint64_t node;
};

struct fd_path {
	char text[32];
};

extern struct table marks;

/* A path that leads to the very file of a descriptor, even to a link. */
struct fd_path fd_path(int fd);

/* Tells a file from an earlier one with the same inode number. 0 if its file system cannot. */
uint32_t marks_generation(int fd, const char *name);

uint64_t marks_key(const void *fsid, const struct file_handle *handle);

/* No mark is made before the first of these, when the zone has someone to tell. */
void marks_allow(bool is_allowed);
bool marks_are_allowed(void);
bool marks_have_room(void);

/* Returns NULL with errno. */
struct mark *mark_add(int fd, bool is_folder, uint64_t node);

/* With -1, the kernel keeps its own until the file is deleted. */
void mark_remove(struct mark *mark, int fd, bool is_folder);

#endif
