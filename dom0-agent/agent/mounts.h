/*
 * The "mounts" of a config. Volumes and host directories are each numbered from 0 in the order of
 * that array, which is how the VMM, the file server and init agree on them. One with only a
 * target asks for an anonymous volume, and a zone's own config has a name in its place.
 */
#ifndef ALCOVE_AGENT_MOUNTS_H
#define ALCOVE_AGENT_MOUNTS_H

#include "base/schema.h"
#include "protocol/spec.h"

#define MOUNTS_MAX_SHARES 64

extern const struct field mounts_fields[];

/* The rules that the table cannot state. */
int mounts_check(const cJSON *config, struct error *error);

/* Whether a mount or a tmpfs is at that very path. */
bool mounts_cover(const cJSON *config, const char *path);

int mounts_count_volumes(const cJSON *config);

/* For a new zone: replaces each source with its real path, and tidies each target. */
int mounts_resolve(cJSON *config, struct error *error);

/* Adds the mounts, and each tmpfs if asked, so that a path comes before those beneath it. */
void mounts_add_to_spec(const cJSON *config, bool with_tmpfs, struct spec *spec);

/* Returns the arguments of alcove-share (protocol/share.h), which are none without a host
 * directory. */
cJSON *mounts_share_words(const cJSON *config);

#endif
