/*
 * Turns a zone's config and its image's into the specs that init takes. image is the "config"
 * object of an OCI image, which is not trusted to have the right types.
 */
#ifndef ALCOVE_AGENT_WORKLOAD_H
#define ALCOVE_AGENT_WORKLOAD_H

#include "base/json.h"
#include "protocol/spec.h"

#define scoped_spec __attribute__((cleanup(spec_free)))

/* Returns a new array: the entry point, then the command. */
cJSON *workload_command(const cJSON *config, const cJSON *image);

/* A window's size, from the "rows" and "columns" of a request. */
struct alcove_window workload_window(const cJSON *params);

/* Adds a field for the item and each that follows it, if it is a string. */
void workload_add_each(struct spec *spec, enum alcove_spec_tag tag, const cJSON *item);

void workload_main_spec(const cJSON *config, const cJSON *image, struct alcove_window window,
			struct spec *spec);

/* The container with no process in it, for a copy to or from a stopped zone. */
void workload_idle_spec(const cJSON *config, struct spec *spec);

/* params are those of the method "exec". */
void workload_exec_spec(const cJSON *params, struct spec *spec);

/* Falls back on SIGTERM. */
int workload_stop_signal(const cJSON *config, const cJSON *image);

#endif
