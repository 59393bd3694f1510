/* A container: namespaces, a root and a cgroup, which live as long as its main process. */
#ifndef ALCOVE_INIT_CONTAINER_CONTAINER_H
#define ALCOVE_INIT_CONTAINER_CONTAINER_H

#include <sys/queue.h>
#include <sys/types.h>

#include "base/error.h"
#include "protocol/spec.h"

struct container {
	LIST_ENTRY(container) link;
	uint32_t number; /* of its main process */
	struct spec spec;
	int cgroup;
	pid_t main_pid; /* 0 until the first fork */
	int main_pidfd;
	bool has_ended;
};

/* What can be done for the first with no spec, and so in a template. */
int containers_prepare(struct error *error);

/* Takes over the spec. NULL on failure. */
struct container *container_create(uint32_t number, struct spec spec, struct error *error);

/* By its main process. NULL if it has ended. */
struct container *container_find(uint32_t number, struct error *error);

/*
 * Like fork(). The first child has new namespaces, or those that it is to join; later ones are in
 * its PID namespace, and must join the others themselves.
 */
pid_t container_fork(struct container *container, struct error *error);

/* Once all of its processes are reported. It may be freed. */
void container_destroy(struct container *container);

#endif
