/*
 * Turns a zone's config and its image into the specs that init takes (<alcove/init.h>), by Docker's
 * rules for how the two combine.
 */
#ifndef ALCOVE_AGENT_MODEL_WORKLOAD_H
#define ALCOVE_AGENT_MODEL_WORKLOAD_H

#include "agent/model/types.h"

/* Returns a new array: the entry point, then the command. */
cJSON *workload_command(const struct zone_config *config, const struct image *image);

/* Adds a field for the item and each that follows it, if it is a string. */
void workload_add_each(struct spec *spec, enum alcove_spec_tag tag, const cJSON *item);

void workload_main_spec(const struct zone_config *config, const struct image *image,
			struct alcove_window window, struct spec *spec);

/* The container with no process in it, for a copy to or from a stopped zone. */
void workload_idle_spec(const struct zone_config *config, struct spec *spec);

/* For ALCOVE_ORDER_PREPARE. It has only what the image itself says. */
void workload_prepare_spec(const struct image *image, struct spec *spec);

/* A container as most are, for a template's warm-up copy to build. */
void workload_add_rehearsal(struct spec *spec);

void workload_exec_spec(const struct process_config *process, struct alcove_window window,
			struct spec *spec);

/* Falls back on SIGTERM. */
int workload_stop_signal(const struct zone_config *config, const struct image *image);

/* The image's labels, and over them the zone's own. */
cJSON *workload_labels(const struct zone_config *config, const struct image *image);

#endif
