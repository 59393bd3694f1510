/* Adds images to the store: all of them at the commit, or none. */
#ifndef ALCOVE_IMAGE_IMPORT_H
#define ALCOVE_IMAGE_IMPORT_H

#include "image/extent.h"
#include "image/manifest.h"
#include "image/store.h"

#define scoped_import __attribute__((cleanup(import_end)))

struct import {
	const struct store *store;
	cJSON *records;
	int *held; /* the files that the records need, hidden from other processes' sweeps */
	size_t held_count;
	bool keeps_downloads; /* set after a failure that a later pull can resume from */
};

struct layer_source {
	/* Fills one extent for each layer. The caller closes those whose fd is no longer -1. */
	int (*open)(void *context, const struct image *image, struct extent *extents,
		    struct error *error);
	void *context;
	bool is_remote; /* if so, layers are left alone when their disk is already there */
};

struct import import_begin(const struct store *store);

/* name is as reference_format gives it, or NULL. */
int import_add(struct import *import, const char *name, const struct image *image,
	       const struct layer_source *layers, struct error *error);

/* Takes over a store file's descriptor until the end. */
void import_hold(struct import *import, int fd);

/* Returns the summaries of what was added. */
cJSON *import_commit(struct import *import, struct error *error);

/* Removes what a failed import left, and what killed ones did. */
void import_end(struct import *import);

#endif
