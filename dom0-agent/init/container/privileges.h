/* The last steps before a workload's own code runs. For a main process, the specs are one. */
#ifndef ALCOVE_INIT_CONTAINER_PRIVILEGES_H
#define ALCOVE_INIT_CONTAINER_PRIVILEGES_H

#include "init/container/user.h"
#include "protocol/spec.h"

/* Applies resource limits and capabilities, and becomes the user. */
int privileges_drop(const struct spec *container, const struct spec *own, const struct user *user,
		    struct error *error);

/* Loads the system call filter, unless that had to be done while there were privileges. */
int privileges_seal(const struct spec *container, const struct spec *own, struct error *error);

#endif
