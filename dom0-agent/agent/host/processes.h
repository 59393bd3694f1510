/*
 * What /proc tells of a zone's helpers. The agent needs that for one which does not answer, or
 * whose socket is lost.
 */
#ifndef ALCOVE_AGENT_HOST_PROCESSES_H
#define ALCOVE_AGENT_HOST_PROCESSES_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * Whether the connection to a helper became readable. One that is waiting for dom0's CPU or disk
 * gets far longer than one that could have answered.
 */
bool processes_await_answer(int connection);

uint64_t processes_bytes_written(pid_t pid);

/* Finds a VMM by its socket in the folder, which may be -1, or else by its uid. -1 if it has gone.
 */
int processes_open_vmm(int folder_fd, uid_t uid, pid_t *pid);

/*
 * Kills the processes in the cgroup whose names start so, and lets go of the lock while it waits
 * for their end.
 */
int processes_end(const char *cgroup_name, const char *program, pthread_mutex_t *held,
		  struct error *error);

#endif
