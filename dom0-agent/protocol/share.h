/*
 * How the agent starts alcove-share, which confines the file server of one zone's host directories.
 *
 *	alcove-share [MODE SOURCE PLACE]...
 *
 * SOURCE, a path with no link in it, appears at PLACE in the tree that the zone is served. MODE is
 * a number made of the flags below. A PLACE with a slash in it lies within an earlier one.
 *
 * The program exits at once, leaving a child in the cgroup. That waits for a struct alcove_owner on
 * the control socket, builds the tree, and becomes virtiofsd. What it has to say it writes to the
 * same socket, which ends when the server does.
 *
 *	alcove-share --keep TAG
 *
 * serves an engine's containers, which come and go. The tree starts empty, and a second child, the
 * mounter, adds and removes its entries on request.
 */
#ifndef ALCOVE_PROTOCOL_SHARE_H
#define ALCOVE_PROTOCOL_SHARE_H

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

#define SHARE_PROGRAM "alcove-share"

#define SHARE_READ_ONLY 0x1
#define SHARE_IDMAP 0x2
#define SHARE_SINGLE 0x4 /* without what is mounted beneath it */

enum share_fd {
	SHARE_FD_CONTROL = 2,
	SHARE_FD_LISTENER = 3, /* for vhost-user; the VMM's connection is already waiting */
	SHARE_FD_CGROUP = 4,   /* its folder */
	SHARE_FD_REQUESTS = 5, /* for --keep: listens, for one struct share_request a connection */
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

#endif
