/*
 * Turns the JSON of a config into a struct zone_config, once, for a request or from the store.
 * Nothing further in looks a key up. A config is refused here if no host could honour it. Each
 * function that returns one gives NULL on failure.
 */
#ifndef ALCOVE_AGENT_MODEL_CONFIG_H
#define ALCOVE_AGENT_MODEL_CONFIG_H

#include "agent/model/mounts.h"

#define scoped_config __attribute__((cleanup(config_release)))

/* Rows of a table for schema_decode() into a struct process_config. */
#define AS_PROCESS_FIELD(type, key, ...) {#key, INTO(struct process_config, key), __VA_ARGS__},
#define AS_PROCESS_LIST(type, key, ...) {#key, INTO_LIST(struct process_config, key), __VA_ARGS__},
#define PROCESS_FIELDS PROCESS_KEYS(AS_PROCESS_FIELD, AS_PROCESS_LIST, none)

/* The settings have rates too. One that is not given is CONFIG_UNSET, and gets the fallback's. */
extern const struct field rates_fields[];
struct vmm_rates config_fill_rates(struct vmm_rates given, struct vmm_rates fallback);

struct zone_config *config_decode(const cJSON *document, struct error *error);
void config_release(struct zone_config **config);

/* Returns the config of a new zone: with what must stay as it is now for the zone's life. */
struct zone_config *config_complete(const struct zone_config *given, const struct new_zone *zone,
				    struct error *error);

/* What a fork, or a zone from a snapshot, has otherwise than its parent. */
struct heir {
	const char *id, *parent_id;
	const char *name;     /* or NULL */
	const cJSON *publish; /* an array, or NULL */
};

/* From the parent's document. A host name that was the parent's id becomes the heir's. */
struct zone_config *config_inherit(const cJSON *document, const struct heir *heir,
				   struct error *error);

/* Replaces the config with one that has that value, which it takes over, unless that is refused. */
int config_amend(struct zone_config **config, const char *key, cJSON *value, struct error *error);

/*
 * Returns what is valid of a damaged document, which may be NULL, and never fails. It has that
 * name unless the document has one, and no restart policy, since it is never started. Sets has_lost
 * unless all that was left out are keys which this agent does not know.
 */
struct zone_config *config_salvage(const cJSON *document, const char *name, bool *has_lost);

/* The bounding set of the workload. */
uint64_t config_capabilities(const struct zone_config *config);

#endif
