/*
 * The list of every zone, by id and by name. A look-up takes logarithmic time. The list keeps a
 * copy of each zone's status, so that a listing waits for no zone's lock.
 */
#ifndef ALCOVE_AGENT_ZONE_ZONES_H
#define ALCOVE_AGENT_ZONE_ZONES_H

#include "agent/zone/zone.h"

/* Reserves the zone's name, or fails with EEXIST. The zone stays unlisted until it is published. */
int zones_add(struct zone *zone, struct error *error);

/* These two need the zone's lock. Publishing shows its present status to listings. */
void zones_publish(struct zone *zone);
void zones_remove(struct zone *zone);

/*
 * Finds a listed zone by its id, else its name, else the start of its id. Returns it locked and
 * referenced, for a scoped_zone variable, or NULL.
 */
struct zone *zones_acquire(const char *reference, struct error *error);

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

struct zone_list zones_list(void);
void zone_list_free(struct zone_list *list);

/* Fails with EBUSY unless it is known which image and volumes each of them uses. */
int zone_list_require_configs(const struct zone_list *list, struct error *error);

/* Visits each zone that is there at the call, locked. */
void zones_visit(void (*visit)(struct zone *zone));

/* The id of the zone that is meant, to be freed, or NULL. */
char *zones_find_id(const char *reference, struct error *error);

#endif
