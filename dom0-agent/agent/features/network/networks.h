/*
 * The private networks and their members: a file for each in the state folder, and a copy of
 * them all in memory. A member is a zone, running or not. This tells no gateway of a change;
 * members.h does. Its lock comes after a zone's, and no other is taken under it.
 */
#ifndef ALCOVE_AGENT_FEATURES_NETWORK_NETWORKS_H
#define ALCOVE_AGENT_FEATURES_NETWORK_NETWORKS_H

#include "agent/audit/record.h"
#include "protocol/roster.h"

#define NETWORKS_MAX 1024

/* Before the zones are recovered. One that cannot be read keeps its name, and has no members. */
int networks_load(struct error *error);

/* Afterwards: drops the members whose zones were lost, or never finished. */
void networks_sweep(void);

/* The subnet may be NULL. */
int networks_create(const char *name, const char *subnet, struct error *error);
int networks_remove(const char *name, struct error *error);
cJSON *networks_list(void);

struct joining {
	const char *network;
	LIST_OF(const char *) aliases;
	const char *hostname; /* one more name, or NULL */
};

/* These add the ids of the network's members to the keys of the object "concerned". */
int networks_join(const struct subject *zone, const struct joining *joining, cJSON *concerned,
		  struct error *error);
int networks_leave(const struct subject *zone, const char *name, cJSON *concerned,
		   struct error *error);

/* For a zone that is gone, so it holds even if it cannot be stored. */
void networks_leave_all(const char *zone_id, cJSON *concerned);

/* The names of a zone's networks, or NULL; and an object for each. */
cJSON *networks_names_of(const char *zone_id);
cJSON *networks_describe(const char *zone_id);

/* 0 for a zone that is in none. */
uint32_t networks_door_of(const char *zone_id);

/* To be freed. */
struct roster *networks_make_roster(const char *zone_id);

#endif
