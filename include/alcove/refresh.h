/* SPDX-License-Identifier: MIT */
/*
 * How a zone's file server has init correct what the zone's kernel caches, which virtio-fs gives it
 * no way to do by itself.
 *
 * Init's refresher makes these ioctls on the root of the served tree. From its first call, the
 * server knows its pid, and answers its other requests without touching the host's files. What it
 * looks up expires at once. So it can repeat a change of the host's, and inotify reports that like
 * any other.
 *
 * While it repeats the nth notice of a batch, counted from 1, its file-system gid is n, and the
 * server shows it the names as they were before that change. With gid 0 it sees them as they are.
 */
#ifndef ALCOVE_REFRESH_H
#define ALCOVE_REFRESH_H

#include <linux/ioctl.h>
#include <linux/limits.h>
#include <stdint.h>

#define ALCOVE_REFRESH_TYPE 0xa8

/*
 * A name that is longer than NAME_MAX is none of the host's. These two fill one to that length. The
 * first is a folder for what comes from nowhere or goes there, and the second is followed by the
 * number of a node that has no name.
 */
#define ALCOVE_REFRESH_LIMBO '-'
#define ALCOVE_REFRESH_NAMELESS '+'
#define ALCOVE_REFRESH_MARK_BYTES (NAME_MAX + 1)

enum alcove_notice_kind {
	ALCOVE_NOTICE_NODE = 1,	   /* node: read its attributes again */
	ALCOVE_NOTICE_NAME = 2,	   /* folder, name: look it up again */
	ALCOVE_NOTICE_CREATED = 3, /* likewise, and for the next */
	ALCOVE_NOTICE_DELETED = 4,
	ALCOVE_NOTICE_MOVED = 5, /* the same, and new_folder with a second name; either may be 0 */
	ALCOVE_NOTICE_TOUCHED = 6, /* folder and name, or else node: only raise the events */
	ALCOVE_NOTICE_SHRINK = 7,  /* forget all that is not in use */
	ALCOVE_NOTICE_WAITER = 8,  /* thread waits for a lock, in the request that node numbers */
	ALCOVE_NOTICE_SWEEP = 9,   /* start the listers */
	/* Only under review mounts: the zone is about to see what the host did up to node, in ns.
	 */
	ALCOVE_NOTICE_MOMENT = 10,
};

#define ALCOVE_NOTICE_FOLDER 0x1 /* what was created, deleted or moved is one */
#define ALCOVE_NOTICE_PAGES 0x2	 /* for a node: also drop its contents */
#define ALCOVE_NOTICE_WRITTEN 0x4
#define ALCOVE_NOTICE_ATTRIBUTES 0x8
#define ALCOVE_NOTICE_CLOSED 0x10
#define ALCOVE_NOTICE_LATE 0x20 /* the zone has been corrected already, and has gone on */

/* Nodes and folders are FUSE's node ids. */
struct alcove_notice {
	uint16_t bytes; /* with the names, and a multiple of 8 */
	uint8_t kind;
	uint8_t flags;
	uint32_t thread;
	uint64_t node;
	uint64_t folder;
	uint64_t new_folder;
	char names[]; /* always two, each with its NUL */
};

struct alcove_notices {
	_Alignas(struct alcove_notice) char bytes[4096];
};

struct alcove_place {
	uint64_t node;		 /* in; out, its folder */
	char name[NAME_MAX + 1]; /* empty if it has none */
};

/* Confirms the last batch, waits for the next, and returns its length. */
#define ALCOVE_REFRESH_NEXT _IOR(ALCOVE_REFRESH_TYPE, 1, struct alcove_notices)
/* The same in a kernel that has no file handles. Nothing is cached, and only waiters are named. */
#define ALCOVE_REFRESH_NEXT_UNCACHED _IOR(ALCOVE_REFRESH_TYPE, 2, struct alcove_notices)
/* Fails with ESTALE if the zone has forgotten the node. */
#define ALCOVE_REFRESH_LOCATE _IOWR(ALCOVE_REFRESH_TYPE, 3, struct alcove_place)
/* Ends that request's wait for a lock, since its thread has a signal. */
#define ALCOVE_REFRESH_INTERRUPT _IOW(ALCOVE_REFRESH_TYPE, 4, uint64_t)

/*
 * For a lister, an ordinary thread that reads folders ahead of the workload. It waits for paths
 * from the tree's root, each with a NUL, and returns their length, or 0 if the lister is to end.
 * The second also says that the last ones are done.
 */
#define ALCOVE_REFRESH_WORK _IOR(ALCOVE_REFRESH_TYPE, 5, struct alcove_notices)
#define ALCOVE_REFRESH_MORE _IOR(ALCOVE_REFRESH_TYPE, 6, struct alcove_notices)
#define ALCOVE_REFRESH_LISTERS 32
#define ALCOVE_REFRESH_PATH_BYTES 1024
/* One of these comes before each path. The second has a cached listing dropped first. */
#define ALCOVE_REFRESH_ONCE '1'
#define ALCOVE_REFRESH_AGAIN '2'

#endif
