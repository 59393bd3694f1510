/* Makes a zone of what is left of its stored files, and says what is wrong with them. */
#ifndef ALCOVE_AGENT_SALVAGE_H
#define ALCOVE_AGENT_SALVAGE_H

#include "agent/zone.h"

struct remains {
	const cJSON *record; /* zone.json, of any version; NULL if it is not JSON */
	bool is_of_this_version;
	const char *name;     /* as the status has it, or NULL */
	const cJSON *secrets; /* the first of the members that are named after its secrets */
	bool is_disposable;   /* as its folder is marked */
};

/* Returns the zone as zone_new() does, with a config that passes config_check(). */
struct zone *salvage_zone(const char *id, const struct remains *remains);

/* These are for a zone that is not registered yet. */
void salvage_note(struct zone *zone, const char *damage);
void salvage_give_up_name(struct zone *zone);

#endif
