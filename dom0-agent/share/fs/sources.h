/*
 * The host's mounts within the tree. The zone sees them all as one file system, because Linux 6.12
 * gives a submount of virtio-fs no access lists, and no one place from which to refresh it.
 */
#ifndef ALCOVE_SHARE_FS_SOURCES_H
#define ALCOVE_SHARE_FS_SOURCES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/stat.h>

#define SOURCES_STATMOUNT 457 /* the system call of Linux 6.8 */

struct source {
	LIST_ENTRY(source) link;
	uint64_t mount_id;
	uint32_t uses;
	uint32_t home_device; /* whose inode numbers are passed on unchanged */
	bool is_local;	      /* only this kernel changes it, so fanotify sees all */
	bool is_overlay;
	bool dates_mappings; /* a store to a clean page of a mapping sets the file's times */
	bool refuses_marks;
	bool needs_sync;
};

LIST_HEAD(sources, source);
extern struct sources sources;

struct source *source_find(const struct statx *status);

/* fd is in the mount, and outer is where that is mounted, or NULL. It has no uses yet. */
struct source *source_add(int fd, const struct statx *status, const struct source *outer);
void source_release(struct source *source);

uint32_t source_device(const struct statx *status);

/* A number that no other file in the zone's view of the tree has. */
uint64_t source_inode_number(const struct source *source, uint32_t device, uint64_t inode);

#endif
