/*
 * Docker's health checks: a command that is run in the zone now and then, and what its outcomes add
 * up to. The image's check is merged into the config when the zone is made.
 */
#ifndef ALCOVE_AGENT_MODEL_HEALTH_H
#define ALCOVE_AGENT_MODEL_HEALTH_H

#include "agent/model/types.h"
#include "base/schema.h"

/* These are stored. */
enum health_state {
	HEALTH_STARTING,
	HEALTH_HEALTHY,
	HEALTH_UNHEALTHY,
};

struct health {
	enum health_state state;
	int64_t failing_streak;
};

extern const struct field health_fields[];

int health_check_config(const struct health_check *check, struct error *error);

/* Fills in from the image what the document's own check leaves out. */
void health_complete(const struct image *image, cJSON *document);

/* The reverse, for an image that is made of the zone. */
void health_add_to_image(const struct health_check *check, cJSON *settings);

bool health_is_checked(const struct health_check *check);
uint64_t health_timeout_ms(const struct health_check *check);
void health_probe_spec(const struct health_check *check, const struct image *image,
		       struct spec *spec);

/* age_ms is how long the run has lasted. */
uint64_t health_pause_ms(const struct health_check *check, const struct health *health,
			 int64_t age_ms);
void health_note_probe(const struct health_check *check, struct health *health, int64_t age_ms,
		       bool has_passed);

const char *health_state_name(enum health_state state);

#endif
