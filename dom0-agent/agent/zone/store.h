/*
 * Zones on dom0's disk: one folder each, named by id, under host.zones_fd. A folder that is being
 * made or removed has a suffix after the id. Only that makes it debris, never what it lacks.
 *
 * A zone that is removed when it ends cannot outlive a power cut, so its files are never synced.
 * Its folder has the sticky bit, which says so even when those files are lost, and needs no suffix.
 *
 * Nothing that cannot be read makes a zone disappear: one is made of what is left of its files, and
 * says what is wrong with them.
 */
#ifndef ALCOVE_AGENT_ZONE_STORE_H
#define ALCOVE_AGENT_ZONE_STORE_H

#include "agent/zone/zone.h"
#include "base/schema.h"

#define STORE_VERSION 1
#define STORE_GRANTS_NAME "grants.json"
#define STORE_RULES_NAME "rules.json"
#define STORE_REFUSALS_NAME "refusals.json"
#define STORE_MEASURED_NAME "measured.json"
#define STORE_BUDGET_NAME "budget"
/* A link to the image's disk as the zone's kernel knows it, from its first saving to its next boot.
 */
#define STORE_IMAGE_NAME "image"
#define STORE_SUSPENDED_NAME "suspended" /* see VMM_SUSPENSION */

enum store_removal {
	STORE_KEEP_VOLUMES,
	STORE_WITH_VOLUMES, /* its anonymous ones, unless another zone names them */
};

/*
 * Makes the folder, a disk, the volumes and the record; or at most its named volumes. The disk is
 * blank, unless heritage is a folder to which store_bequeath() has given files, and not -1.
 */
int store_create(const struct zone *zone, int heritage, struct error *error);

/* For a zone that is held, and has a new top layer: links all that a copy of it carries on with. */
int store_bequeath(const struct zone *zone, int heritage, struct error *error);

/* Whether it has a state from which it can be resumed. */
bool store_is_suspended(const struct zone *zone);

/* Stores a config that is about to become the zone's. */
int store_save_config(const struct zone *zone, const struct zone_config *config,
		      struct error *error);

/* The bytes that its removal would free: nothing that it shares counts. Needs no lock. */
uint64_t store_measure(const struct zone *zone);

/* A status that could not be read is first set aside. */
int store_save_status(struct zone *zone, struct error *error);

/* Returns the zone as zone_new() does, however damaged its files are. */
struct zone *store_load(const char *id);

/* Sets is_gone once the zone is, even if its space could not all be freed. */
int store_remove(const struct zone *zone, enum store_removal removal, bool *is_gone,
		 struct error *error);

/* Takes any name in host.zones_fd, and removes it if it is debris. */
int store_sweep_debris(const char *name, struct error *error);

int store_open_folder(const struct zone *zone, struct error *error);

/*
 * Other files in the zone's folder, as json_read_versioned() and its twin have them. They mean
 * nothing without the config, so reading fails if that is guessed. An empty one is damaged.
 */
cJSON *store_read(const struct zone *zone, const char *name, int version, struct error *error);
int store_write(const struct zone *zone, const char *name, cJSON *object, int version,
		struct error *error);

/*
 * For the files that say what a zone may do. A member that is damaged must never pass for one that
 * is absent, which could make a rule last for ever, or have the rest written over.
 */
cJSON *store_read_checked(const struct zone *zone, const char *name, int version,
			  const struct field *fields, struct error *error);

/* Needs the zone's lock. Shows the status to listings, and stores it; false if that fails. */
bool store_commit_status(struct zone *zone);

#endif
