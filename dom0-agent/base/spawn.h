/* Starts a helper from a process that has threads, with exactly the descriptors that it is given.
 */
#ifndef ALCOVE_BASE_SPAWN_H
#define ALCOVE_BASE_SPAWN_H

#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"

struct spawn {
	const char *folder, *name;
	int cgroup_fd; /* the cgroup v2 folder to start in, or -1 */
	int *fds;      /* what each number is to be, or -1. The first three become /dev/null. */
	int fd_count;
	int listener; /* the number of a socket that is to name the helper as its peer, or 0 */
};

/* Returns a child that the caller must reap. The caller keeps its descriptors. */
pid_t spawn_helper(const struct spawn *spawn, int *pidfd, struct error *error);

/* The address of a socket in a folder, however long the folder's path is. */
struct sockaddr_un spawn_socket_address(int folder_fd, const char *name);

/* Makes that socket anew, for a helper to listen on. It never blocks. */
int spawn_listen(int folder_fd, const char *name, struct error *error);

/* An unnamed file that holds the bytes, and that can be sealed. */
int spawn_memory_file(const void *bytes, size_t length, struct error *error);

#endif
