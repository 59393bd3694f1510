/*
 * index.json, which lists the store's images: one record for each name, and one with a null name
 * for each image that has none. docs/images.md describes a record.
 */
#ifndef ALCOVE_IMAGE_CATALOG_H
#define ALCOVE_IMAGE_CATALOG_H

#include "image/store.h"

#define scoped_catalog __attribute__((cleanup(catalog_close)))

/* The store is locked while it is open. */
struct catalog {
	const struct store *store;
	int lock;
	cJSON *document;
	cJSON *records;
};

/* Needs closing even if it fails. */
int catalog_open(struct catalog *catalog, const struct store *store, struct error *error);
void catalog_close(struct catalog *catalog);
int catalog_save(const struct catalog *catalog, struct error *error);

/* By name, else by a digest or its start. Fails with ESRCH if there is none. */
cJSON *catalog_find(const struct catalog *catalog, const char *text, bool *is_by_name,
		    struct error *error);

/* Adds a copy. The image that had its name stays, without a name if that was its last. */
void catalog_add(struct catalog *catalog, const cJSON *record);

/* How many records the record's image has. */
size_t catalog_count_records(const struct catalog *catalog, const cJSON *record);

/* Removes the disks that no record lists. */
void catalog_sweep_disks(const struct catalog *catalog);
/* Also the blobs, which an interrupted pull could have resumed from. */
void catalog_sweep(const struct catalog *catalog);

/* What the agent is told about a record. */
cJSON *catalog_summarise(const cJSON *record);

#endif
