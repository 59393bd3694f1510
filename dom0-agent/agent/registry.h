/* Every zone, by id and by name. A look-up takes logarithmic time. */
#ifndef ALCOVE_AGENT_REGISTRY_H
#define ALCOVE_AGENT_REGISTRY_H

#include "agent/zone.h"

/* Reserves the zone's name, or fails with EEXIST. The zone stays unlisted until it is published. */
int registry_add(struct zone *zone, struct error *error);

/* These two need the zone's lock. Publishing shows its present status to listings. */
void registry_publish(struct zone *zone);
void registry_remove(struct zone *zone);

/*
 * Finds a listed zone by its id, else its name, else the start of its id. Returns it locked and
 * referenced, for a scoped_zone variable, or NULL.
 */
struct zone *registry_acquire(const char *reference, struct error *error);

struct listed_zone {
	struct zone *zone; /* referenced, and not locked */
	struct zone_status status;
	bool is_listed; /* false while it is being created */
};

/* In the order of their ids. */
struct zone_list {
	struct listed_zone *items;
	size_t count;
};

#define scoped_zone_list __attribute__((cleanup(zone_list_free)))

struct zone_list registry_list(void);
void zone_list_free(struct zone_list *list);

/* Fails with EBUSY unless it is known which image and volumes each of them uses. */
int zone_list_require_configs(const struct zone_list *list, struct error *error);

#endif
