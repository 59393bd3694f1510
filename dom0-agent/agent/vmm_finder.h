/* Finds the process of a VMM that an earlier agent started. */
#ifndef ALCOVE_AGENT_VMM_FINDER_H
#define ALCOVE_AGENT_VMM_FINDER_H

#include <sys/types.h>

/* By its socket in the folder, which may be -1, or else by its uid. Returns a pidfd, or -1. */
int vmm_finder_open(int folder_fd, uid_t uid, pid_t *pid);

#endif
