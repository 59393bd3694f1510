/*
 * The process in dom0 that an engine takes for a container's, or an exec's. It is made first, and
 * is then given the stream of the real one. Without that it ends when its maker does.
 */
#ifndef ALCOVE_OCI_STAND_IN_H
#define ALCOVE_OCI_STAND_IN_H

#include <alcove/init.h>
#include <sys/types.h>

#include "oci/agent.h"

#define scoped_stand_in __attribute__((cleanup(stand_in_release)))

struct stand_in {
	pid_t pid; /* a child */
	int link;
	bool has_input;
	struct alcove_window window;
};

#define STAND_IN_NONE ((struct stand_in){.link = -1})

struct stand_in_plan {
	const cJSON *json;     /* what is kept of the container */
	const cJSON *bundle;   /* NULL for an exec */
	const cJSON *settings; /* the bundle's process, or the exec's */
	const char *console_socket;
	bool is_detached;
	bool owns_network; /* it is its zone's first, and has a network namespace */
};

/* Returns once it is ready. From here on the caller has every signal blocked. */
int stand_in_make(const struct stand_in_plan *plan, struct stand_in *stand_in, struct error *error);

/* For a container's, which goes on to enter the container's root meanwhile. */
int stand_in_await_root(const struct stand_in *stand_in, struct error *error);

/* Adds what container.create and container.exec must know of its streams. */
void stand_in_describe(const struct stand_in *stand_in, cJSON *params);

/* answer is that of either method. */
int stand_in_connect(const struct stand_in *stand_in, const struct answer *answer,
		     struct error *error);

/* path may be NULL. */
int stand_in_write_pid(const struct stand_in *stand_in, const char *path, struct error *error);

/* Passes signals on until it ends, and returns its exit code. */
int stand_in_await(const struct stand_in *stand_in, bool has_terminal);

void stand_in_release(struct stand_in *stand_in);

#endif
