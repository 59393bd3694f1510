/*
 * The runs that the hypervisor holds. A run's label in its list has all that a new agent must know
 * to adopt the run, and unlike a file it appears and goes with the zone itself.
 */
#ifndef ALCOVE_AGENT_HOST_CENSUS_H
#define ALCOVE_AGENT_HOST_CENSUS_H

#include <alcove/hypercall.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LABEL_ID_LENGTH 32

struct label_text {
	char text[ALCOVE_LABEL_BYTES];
};

struct label_text label_format(const char *id, int slot, bool is_for_copy);

struct labelled_zone {
	char id_prefix[LABEL_ID_LENGTH + 1];
	int slot;
	uint64_t memory_bytes;
	uint64_t resident_bytes;
	uint64_t exits, faults;
};

/* Returns false for a run that serves a copy, and for a zone that is not the agent's. */
bool label_parse(const struct alcove_zone_info *info, struct labelled_zone *zone);

/* The runs that the hypervisor holds at one moment. */
struct census {
	struct labelled_zone *zones;
	size_t count;
};

#define scoped_census __attribute__((cleanup(census_free)))

struct census census_take(void);
const struct labelled_zone *census_find(const struct census *census, const char *id);
void census_free(struct census *census);

#endif
