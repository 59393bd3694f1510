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
 */
#ifndef ALCOVE_LIB_SHARE_H
#define ALCOVE_LIB_SHARE_H

#define SHARE_PROGRAM "alcove-share"

#define SHARE_READ_ONLY 0x1
#define SHARE_IDMAP 0x2

enum share_fd {
	SHARE_FD_CONTROL = 2,
	SHARE_FD_LISTENER = 3, /* for vhost-user; the VMM's connection is already waiting */
	SHARE_FD_CGROUP = 4,   /* its folder */
};

#endif
