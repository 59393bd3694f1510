/*
 * A new process, from the fork until it runs the workload. A main process builds its container, and
 * an exec joins one. Copies run here too, so that their paths resolve inside the container.
 */
#ifndef ALCOVE_INIT_CONTAINER_CHILD_H
#define ALCOVE_INIT_CONTAINER_CHILD_H

#include "protocol/spec.h"

struct child {
	const struct spec *container;
	const struct spec *own; /* the container's, for its main process */
	int main_pidfd;		/* for an exec: whose namespaces to join */
	int stdio[3];		/* unused with a terminal */
	/*
	 * A packet socket. It carries a terminal's master (with one byte), then a struct
	 * alcove_failure if the command cannot start, and closes when it has. A process that is
	 * held sends a lone byte, and waits for one.
	 */
	int status;
	int cgroup; /* its container's */
};

_Noreturn void child_run(struct child *child);

/* A wait status as a shell would give it. */
int child_exit_code(int status);

#endif
