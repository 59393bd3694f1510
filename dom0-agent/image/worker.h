/*
 * The jailed processes that parse archives and layers. Each is this program started afresh, not a
 * fork, so that its memory and environment hold no credentials.
 */
#ifndef ALCOVE_IMAGE_WORKER_H
#define ALCOVE_IMAGE_WORKER_H

#include <sys/types.h>

#include "base/error.h"

#define WORKER_OPTION "--worker"

/* The only descriptors that a worker has. */
enum {
	WORKER_INPUT,
	WORKER_OUTPUT,
	WORKER_COMPLAINTS,
	WORKER_TABLE,
	WORKER_FD_COUNT
};

struct worker {
	pid_t pid;
	int complaints;
};

/* table may be -1. */
int worker_start(struct worker *worker, const char *job, int input, int output, int table,
		 struct error *error);

/* One of these two ends every worker that started. */
int worker_wait(struct worker *worker, struct error *error);
void worker_kill(struct worker *worker);

/* The worker's side: enters the jail, does the job and returns the exit status. */
int worker_main(int (*job)(struct error *error));

#endif
