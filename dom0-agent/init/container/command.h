/* A workload's environment and command line. */
#ifndef ALCOVE_INIT_CONTAINER_COMMAND_H
#define ALCOVE_INIT_CONTAINER_COMMAND_H

#include "base/error.h"
#include "protocol/spec.h"

/* Replaces this process's environment. For a main process, the two specs are the same. */
void command_set_environment(const struct spec *container, const struct spec *own,
			     const char *home);

/* Returns only if the command cannot run: 127 if it was not found, and otherwise 126. */
int command_run(const struct spec *own, struct error *error);

/* Returns 0 if there is such a command and this user may run it, or else the same codes. */
int command_check(const struct spec *own, struct error *error);

/* execv(), or a stand-in that returns 0 where that would not return. */
typedef int executor(const char *path, char *const *arguments);

/* Offers it each path at which the command may be. */
void command_find(const struct spec *own, executor *take);

#endif
