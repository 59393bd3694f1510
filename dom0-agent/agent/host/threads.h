/*
 * The agent's threads. Each job has one, detached and with a small stack. One more thread waits for
 * all the descriptors that are awaited, so that a running zone costs the agent a descriptor and no
 * thread.
 */
#ifndef ALCOVE_AGENT_HOST_THREADS_H
#define ALCOVE_AGENT_HOST_THREADS_H

#include "base/error.h"

int threads_prepare(struct error *error);
int thread_start(void *(*work)(void *argument), void *argument, struct error *error);

/* Once, when fd is readable. If no thread can be had then, the waiting thread does the work. */
int thread_start_when_readable(int fd, void *(*work)(void *argument), void *argument,
			       struct error *error);

#endif
