/*
 * The one way to start a program, safe in a process that has threads. The program gets exactly the
 * descriptors and the environment that it is given.
 */
#ifndef ALCOVE_BASE_SPAWN_H
#define ALCOVE_BASE_SPAWN_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"

/* Only the path is needed. A member that is left at zero asks for nothing. */
struct spawn {
	const char *path; /* looked up in PATH if it has no slash */
	char *const *arguments, *const *environment;
	const int *fds; /* what each number is to be. -1 closes it, or gives 0 to 2 /dev/null. */
	int fd_count;
	int cgroup_fd;	/* the cgroup v2 folder to start in, if above 0 */
	int listener;	/* the number of a socket that is to name the program as its peer */
	bool is_daemon; /* it gets a session of its own, and keeps the caller's signal mask */
	const sigset_t *blocked; /* otherwise its mask, in place of an empty one */
	int parting_signal;	 /* it gets that when the calling thread ends */
};

/* Returns a child that the caller must reap. pidfd may be NULL. */
pid_t spawn_start(const struct spawn *spawn, int *pidfd, struct error *error);

/*
 * Starts it, and returns its wait status. It is killed when client_fd hangs up, and after
 * timeout_ms, which is the error ETIMEDOUT. Either may be -1.
 */
int spawn_run(const struct spawn *spawn, int client_fd, int timeout_ms, struct error *error);

/* The address of a socket in a folder, however long the folder's path is. */
struct sockaddr_un spawn_socket_address(int folder_fd, const char *name);

/* Makes that socket anew, for a helper to listen on. It never blocks. */
int spawn_listen(int folder_fd, const char *name, struct error *error);

/* An unnamed file that holds the bytes, is read from its start, and can be sealed. */
int spawn_memory_file(const void *bytes, size_t length, struct error *error);

#endif
