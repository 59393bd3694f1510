/* What the file server is started with. A process has one server. */
#ifndef ALCOVE_SHARE_FS_SETTINGS_H
#define ALCOVE_SHARE_FS_SETTINGS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/fanotify.h>
#include <sys/types.h>

#define SETTINGS_FANOTIFY_FLAGS (FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_DFID_NAME_TARGET)

struct settings {
	int root_fd;	       /* the tree, whose entries are the sources; the server closes it */
	int events_fd;	       /* a fanotify group with the flags above, or -1 to cache nothing */
	pid_t own_pid;	       /* whose events are echoes of the zone's own changes */
	const char *fd_folder; /* the way to /proc/self/fd: empty, or ending in a slash */
	bool serves_roots;     /* each entry is a container's own, and may have set-id files */
	bool is_overlaid;      /* each is read-only, and lies under a review mount */

	/* Past the first, the zone is let cache no more. Past the second, look-ups fail. */
	size_t cache_bytes, max_bytes;
	size_t max_marks;
	size_t max_notices;

	/* Set while the zone may lack a change whose event has been read from events_fd. */
	atomic_uint *is_unsettled;
	/* Called before each request that may reach a disk. It may sleep. */
	void (*charge)(size_t bytes);
};

extern struct settings settings;

#endif
