/* The last steps before a workload's own code runs. */
#ifndef ALCOVE_INIT_PRIVILEGES_H
#define ALCOVE_INIT_PRIVILEGES_H

#include "init/user.h"
#include "lib/spec.h"

/* Applies the container's resource limits and capabilities, and becomes the user. */
int privileges_drop(const struct spec *container, const struct user *user, struct error *error);

#endif
