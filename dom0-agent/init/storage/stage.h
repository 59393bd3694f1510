/* What bundles mount from. Init holds it, so that containers that name one source share it. */
#ifndef ALCOVE_INIT_STORAGE_STAGE_H
#define ALCOVE_INIT_STORAGE_STAGE_H

#include "protocol/spec.h"

/* One ALCOVE_SPEC_MOUNT. */
struct stage_mount {
	char *type; /* to be freed; the others lie in the same block */
	const char *options, *source, *path;
};

#define scoped_mount __attribute__((cleanup(stage_free_mount)))

struct stage_mount stage_parse_mount(const char *field);
void stage_free_mount(struct stage_mount *mount);

/* Beneath MOUNTING_STAGE, and to be freed. NULL for a mount that is made from nothing. */
char *stage_source_of(const struct stage_mount *mount);
char *stage_root_of(const struct spec *spec);

/* In init, before the container's first fork and after its end. They pass over other containers. */
int stage_add(const struct spec *spec, struct error *error);
void stage_release(const struct spec *spec);

/* In the container, once it has what it needs: its namespace lets go of the others' sources. */
void stage_leave(int stage);

#endif
