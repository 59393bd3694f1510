/*
 * The "mounts" of a config. Volumes, host directories and review mounts are each numbered from 0 in
 * the order of that list, which is how the VMM, the file server and init agree on them.
 *
 * One with only a target asks for an anonymous volume, and a zone's own config has a name in its
 * place. That name follows from the zone's id, so that the volume can be found when the record is
 * gone, and ends with a check, so that it is not mistaken for one that a user chose.
 */
#ifndef ALCOVE_AGENT_MODEL_MOUNTS_H
#define ALCOVE_AGENT_MODEL_MOUNTS_H

#include "agent/model/types.h"
#include "base/schema.h"

#define MOUNTS_MAX_SHARES 64
#define ANONYMOUS_NAME_LENGTH 64
#define MOUNTS_INERT "nosuid,nodev,noexec"
#define MOUNTS_PLAIN_DEV "tmpfs nosuid,mode=755,size=64m tmpfs /dev"

extern const struct field mounts_fields[];

/* The rules that the table cannot state. */
int mounts_check(const struct zone_config *config, struct error *error);
int mounts_count_volumes(const struct zone_config *config);

struct anonymous_name {
	char text[ANONYMOUS_NAME_LENGTH + 1];
};

/* number is below ALCOVE_MAX_VOLUMES. */
struct anonymous_name anonymous_name(const char *zone_id, int number);
bool anonymous_is_name(const char *name);

/* What a config is completed from. */
struct new_zone {
	const char *id;
	const struct image *image;
	uint64_t disk_bytes;
	char *(*resolve_source)(const char *source, struct error *error); /* to be freed, or NULL */
};

/*
 * In a copy of the config's document: adds a mount for each VOLUME of the image that nothing is
 * mounted on, names the anonymous volumes, resolves each source, and tidies each target.
 */
int mounts_complete(const struct zone_config *given, const struct new_zone *zone, cJSON *document,
		    struct error *error);

/* Adds the mounts, and each tmpfs if asked, so that a path comes before those beneath it. */
void mounts_add_to_spec(const struct zone_config *config, bool with_tmpfs, struct spec *spec);

/* The arguments of alcove-share (protocol/share.h), which are none without a host directory. */
cJSON *mounts_share_words(const struct zone_config *config, bool for_reviews);

/* Adds "reviews", each with the paths in it that are mounted over, and the patterns to hide. */
void mounts_describe_reviews(const struct zone_config *config, cJSON *object);

#endif
