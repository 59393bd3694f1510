/*
 * What containers mount from: volumes, host directories, an engine's roots, and shared memory. Init
 * mounts each once, out of their sight, and they bind from there, so those that name one source
 * share it.
 */
#ifndef ALCOVE_INIT_STORAGE_STAGE_H
#define ALCOVE_INIT_STORAGE_STAGE_H

#include "protocol/spec.h"

/* One ALCOVE_SPEC_MOUNT. */
struct stage_mount {
	const char *type, *source, *path;
	unsigned long flags; /* MS_*, from its options */
	const char *data;    /* its other options */
	const char *staged; /* beneath MOUNTING_STAGE; NULL for a mount that is made from nothing */
};

typedef int stage_step(const struct stage_mount *wanted, void *context, struct error *error);

/* In the spec's order. Stops at the first failure. */
int stage_each_mount(const struct spec *spec, stage_step *step, void *context, struct error *error);
bool stage_is_type(const struct stage_mount *wanted, const char *type);

/* Beneath MOUNTING_STAGE, and to be freed. NULL if the root is the image. */
char *stage_root_of(const struct spec *spec);

/* In init, before the container's first fork. */
int stage_add(const struct spec *spec, struct error *error);

/* In init, once the last container has ended. Nothing can write to them afterwards. */
int stage_flush_volumes(struct error *error);

/* Inside the container's root: fills a new volume. The context points to the stage's descriptor. */
stage_step stage_seed_volume;

/* They stay in use. */
void stage_sync_volumes(void);

#endif
