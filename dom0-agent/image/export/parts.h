/*
 * An image of the store, taken apart into a config and layers, from which commit and save make
 * theirs. The files are open, so the image may be removed meanwhile.
 */
#ifndef ALCOVE_IMAGE_EXPORT_PARTS_H
#define ALCOVE_IMAGE_EXPORT_PARTS_H

#include "image/extent.h"
#include "image/manifest.h"
#include "image/store.h"

#define scoped_parts __attribute__((cleanup(parts_release)))

struct part {
	struct layer layer;
	struct extent extent;
	const char *media_type;
};

/* Starts zeroed, and needs releasing even after a failure. */
struct parts {
	const struct store *store;
	cJSON *config;
	char *stored_config; /* its bytes, for as long as it is unchanged */
	int disk;
	struct part *each;
	size_t count;
};

/* These two need the catalog that has the record to be open. The first gives no layers yet. */
int parts_open(struct parts *parts, const struct store *store, const cJSON *record,
	       struct error *error);
/* Takes the image's own layers, if the store has them all and OCI has a type for each. */
void parts_find_layers(struct parts *parts, const cJSON *record);

/* Makes the image's only layer out of its disk. */
int parts_squash(struct parts *parts, struct error *error);

/* Moves a layer into the image. step is its entry in the config's history, and is taken over. */
void parts_add(struct parts *parts, const struct part *part, cJSON *step);

/* Each is to be freed. */
char *parts_config_text(const struct parts *parts);
char *parts_manifest_text(const struct parts *parts);

void parts_release(struct parts *parts);

#endif
