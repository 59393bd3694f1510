/* A stand-in's life: its streams, its signals and its end are those of a process in a zone. */
#ifndef ALCOVE_OCI_RELAY_H
#define ALCOVE_OCI_RELAY_H

#include <stdbool.h>

#include "base/json.h"

struct relay {
	int stream;
	const cJSON *target; /* the "zone" and "process" */
	bool has_input;
	bool has_terminal;
	int memory_limit; /* memory.max of the engine's cgroup, to tell it of an OOM kill; or -1 */
};

/* Needs every signal blocked. */
_Noreturn void relay_run(const struct relay *wanted);

#endif
