/* PID 1 of a container that asked for --init. */
#ifndef ALCOVE_INIT_CONTAINER_REAPER_H
#define ALCOVE_INIT_CONTAINER_REAPER_H

#include "base/error.h"

/*
 * Forks, and returns in the child. The parent passes signals on, reaps orphans, and exits with the
 * child's code.
 */
int reaper_start(struct error *error);

/* A wait status as a shell would give it. */
int reaper_exit_code(int status);

#endif
