/*
 * Zones on dom0's disk: one folder each, named by id, under host.zones_fd. A zone exists from the
 * moment its record appears until the moment it goes; a folder without one is debris.
 *
 * A zone that is removed when it ends cannot outlive a power cut, so its files are never synced.
 */
#ifndef ALCOVE_AGENT_STORE_H
#define ALCOVE_AGENT_STORE_H

#include "agent/zone.h"

#define STORE_VERSION 1
#define STORE_DISK_NAME "disk"

/* Makes the folder, a blank disk and the record, or nothing. */
int store_create(const struct zone *zone, struct error *error);

int store_save_status(const struct zone *zone, struct error *error);

/*
 * Returns the zone as zone_new() does, or NULL. The error's code is then ENOENT for debris, and
 * EPROTONOSUPPORT for a version that this agent does not know.
 */
struct zone *store_load(const char *id, struct error *error);

/* Removes the record, after which the folder is debris. */
int store_forget(const struct zone *zone, struct error *error);

int store_sweep(const char *id, struct error *error);

int store_open_folder(const struct zone *zone, struct error *error);

/* Other files in the zone's folder, as json_read_versioned() and its twin have them. */
cJSON *store_read(const struct zone *zone, const char *name, int version, struct error *error);
int store_write(const struct zone *zone, const char *name, cJSON *object, int version,
		struct error *error);

#endif
