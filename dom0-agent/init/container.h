/* A container: namespaces, a root and a cgroup, which live as long as its main process. */
#ifndef ALCOVE_INIT_CONTAINER_H
#define ALCOVE_INIT_CONTAINER_H

#include <sys/types.h>

#include "lib/error.h"
#include "lib/spec.h"

struct container {
	struct spec spec;
	int cgroup;
	pid_t main_pid; /* 0 until the first fork */
	int main_pidfd;
};

/* What can be done with no spec, and so in a template. */
int container_prepare(struct container *container, const char *name, struct error *error);

/* Takes over the spec. */
int container_create(struct container *container, struct spec spec, struct error *error);

/*
 * Like fork(). The first child has new namespaces; later ones are in its PID namespace, and must
 * join the others themselves.
 */
pid_t container_fork(struct container *container, struct error *error);

#endif
