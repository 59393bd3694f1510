/*
 * One FUSE request, between a transport and the server. Its header and arguments are copies, made
 * once. Only the bytes of a read or a write stay where the transport has them.
 */
#ifndef ALCOVE_SHARE_FS_REQUEST_H
#define ALCOVE_SHARE_FS_REQUEST_H

#include <linux/fuse.h>

#include "protocol/virtqueue.h"
#include "share/fs/backlog.h"

#define REQUEST_MAX_PAGES 128
#define REQUEST_MAX_DATA_BYTES (REQUEST_MAX_PAGES * 4096)

/* A handler returns 0, an errno value, or this if it will finish the request later. */
#define REQUEST_KEPT (-1)

struct request {
	/* Set by the transport. The first part of room must hold the answer's header. */
	struct buffers data, room;
	void (*finish)(struct request *request, uint32_t written);

	struct fuse_in_header header;
	union {
		uint64_t handle; /* where they have one, it comes first */
		struct fuse_init_in init;
		struct fuse_forget_in forget;
		struct fuse_batch_forget_in batch_forget;
		struct fuse_interrupt_in interrupt;
		struct fuse_setattr_in setattr;
		struct fuse_mknod_in mknod;
		struct fuse_mkdir_in mkdir;
		struct fuse_rename2_in rename;
		struct fuse_link_in link;
		struct fuse_open_in open;
		struct fuse_create_in create;
		struct fuse_read_in read;
		struct fuse_write_in write;
		struct fuse_fsync_in fsync;
		struct fuse_flush_in flush;
		struct fuse_setxattr_in setxattr;
		struct fuse_getxattr_in getxattr;
		struct fuse_lk_in lock;
		struct fuse_ioctl_in ioctl;
		struct fuse_fallocate_in fallocate;
		struct fuse_lseek_in lseek;
		struct fuse_copy_file_range_in copy;
	} in;

	/* These last only while the handler runs. */
	const char *names[2];
	const char *rest; /* what follows the names */
	size_t rest_bytes;
	struct node *node;
	struct handle *handle;

	/* Set by the handler. */
	struct node *renamed[2]; /* whose names it changed */
	bool has_echo;		 /* it may have raised an event on the host */
	bool needs_settling;	 /* the zone may have the answer only once it has caught up */

	void *answer_header;
	uint32_t answer_bytes;
	int result;
	bool is_kept;
	struct backlog_waiter waiter;

	/* For whoever keeps it. */
	TAILQ_ENTRY(request) link;
	uint64_t deadline_ms;
	uint64_t last_step; /* of the listers, that it waits for */
	uint64_t found;	    /* the node in a look-up's answer */
};

typedef int request_handler(struct request *request);

/* Adds to the answer. Returns 0, or EINVAL if there is no room. */
int request_put(struct request *request, const void *bytes, size_t length);

/* The whole answer to an ioctl, which then returns that length. */
int request_put_ioctl(struct request *request, const void *bytes, size_t length);

/*
 * All that are finished later share one budget, but for the refresher's call for a batch. Returns
 * false if that is spent, and the request must be finished now.
 */
bool request_keep(struct request *request);
bool request_may_keep(const struct request *request);

void request_finish(struct request *request, int result);

/*
 * A request that waits for the zone to catch up may hold a lock of the zone's kernel that the
 * refresher needs. So it is answered anyway once the refresher has long made no progress. Returns
 * the monotonic time by which to call it again, or UINT64_MAX.
 */
uint64_t request_tick(uint64_t now_ms);
void request_note_progress(void);
/* Answers them all now. */
void request_end_waits(void);

/* What follows is done on the host with these ids. The capabilities stay. */
void request_act_as(uid_t uid, gid_t gid);
/* For a file server elsewhere, which heeds no capability: the one further group that matters. */
void request_join_group(gid_t group);
void request_set_umask(mode_t mask);

#endif
