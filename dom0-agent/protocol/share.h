/*
 * How the agent starts alcove-share, the file server of one zone, and how the VMM talks to it.
 *
 *	alcove-share UID [MODE SOURCE PLACE]...
 *
 * SOURCE, a path with no link in it, appears at PLACE in the tree that the zone is served. MODE is
 * a number made of the flags below. A PLACE with a slash in it lies within an earlier one. UID is
 * the zone's own.
 *
 * It starts in the zone's cgroup, builds the tree, and exits, leaving the server as its child. For
 * SHARE_IDMAP it first waits for a struct alcove_owner on the control socket. What it has to say it
 * writes to the same socket, which ends when the server does.
 *
 *	alcove-share UID --keep TAG
 *
 * serves an engine's containers, which come and go. The tree starts empty, and the first process
 * stays as the mounter, which adds and removes its entries on request.
 */
#ifndef ALCOVE_PROTOCOL_SHARE_H
#define ALCOVE_PROTOCOL_SHARE_H

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

#define SHARE_PROGRAM "alcove-share"

#define SHARE_READ_ONLY 0x1
#define SHARE_IDMAP 0x2
#define SHARE_SINGLE 0x4   /* without what is mounted beneath it */
#define SHARE_COVERED 0x8  /* no source: the zone mounts something else there, so it is hidden */
#define SHARE_PATTERN 0x10 /* no place: the source is a pattern of --hide, for all the others */
#define SHARE_REVIEW 0x20  /* the zone lays an overlay on it; all of a tree's sources or none */

enum share_fd {
	SHARE_FD_CONTROL = 2,
	SHARE_FD_VMM = 3,      /* a packet socket, for struct share_message */
	SHARE_FD_REQUESTS = 4, /* for --keep: listens, for one struct share_request a connection */
};

#define SHARE_PROTOCOL_VERSION 1
#define SHARE_OWNER_BYTES 256

/* With a source, it comes with the mount namespace in which to find that. */
struct share_request {
	uint32_t version;
	uint32_t mode;
	char owner[SHARE_OWNER_BYTES];
	char source[PATH_MAX]; /* empty: let go of all that the owner has */
};

struct share_reply {
	uint32_t entry; /* its name in the tree. Owners of one source get the same; 0 is a failure.
			 */
	struct error error;
};

#define SHARE_QUEUES 2 /* for urgent requests, and for the rest */
#define SHARE_QUEUE_SIZE 256
#define SHARE_MAX_SERVERS 2

/* Memory that a zone's VMM and its servers share. */
struct share_tally {
	atomic_uint_least64_t operations_paid_ns, bytes_paid_ns; /* of the zone's disk rates */
	struct share_tally_row {
		atomic_uint_least64_t requests;
		/* Set from before an event is read until the zone has caught up with it. */
		atomic_uint is_unsettled;
	} servers[SHARE_MAX_SERVERS];
};

enum share_message_kind {
	SHARE_MEMORY = 1, /* the VMM's first, with the descriptors below */
	SHARE_RINGS = 2,  /* its second, once the zone's driver has set them up */
	SHARE_SETTLE = 3, /* sent back once the zone has all that the host has changed until now */
	/* The server's first, with an epoll set that is ready while events wait to be read. */
	SHARE_WATCHING = 4,
	/*
	 * The server answers with its state and then the same kind, which has the cause if it
	 * cannot. It then touches neither the zone nor the host's files until SHARE_GO_ON.
	 */
	SHARE_SAVE = 5,
	SHARE_STATE = 6, /* a piece of that, also for a new server, ahead of SHARE_RINGS */
	SHARE_GO_ON = 7,
};

enum share_memory_fd {
	SHARE_MEMORY_ZONE,
	SHARE_MEMORY_TALLY,
	SHARE_MEMORY_CALL,  /* an eventfd that interrupts the zone */
	SHARE_MEMORY_KICKS, /* one that each queue's doorbell signals */
	SHARE_MEMORY_FDS = SHARE_MEMORY_KICKS + SHARE_QUEUES,
};

struct share_message {
	uint32_t kind;
	/* SHARE_MEMORY */
	uint32_t row; /* the server's, in the tally */
	uint64_t memory_bytes;
	uint64_t operations_per_second, bytes_per_second;
	/* SHARE_RINGS */
	uint64_t features;
	struct share_ring {
		uint64_t descriptors, available, used, size;
	} rings[SHARE_QUEUES];
};

#define SHARE_PIECE_BYTES (32 << 10)
#define SHARE_MAX_STATE_BYTES (128 << 20)

/* As long as what it carries. */
struct share_packet {
	struct share_message message;
	char bytes[SHARE_PIECE_BYTES];
};

#endif
