/*
 * What a zone is made from: its config, and its image. Neither is ever written to: an update
 * puts another config in its place. The members of a config come from the table in
 * protocol/config_keys.h, and config.h makes one.
 */
#ifndef ALCOVE_AGENT_MODEL_TYPES_H
#define ALCOVE_AGENT_MODEL_TYPES_H

#include <alcove/hypercall.h>

#include "base/array.h"
#include "base/json.h"
#include "base/units.h"
#include "protocol/config_keys.h"
#include "protocol/gateway.h"
#include "protocol/vmm.h"

#define ZONE_ID_LENGTH 64
#define ZONE_SHORT_ID_LENGTH 12
#define CONFIG_DEFAULT_BYTES (512 * MIB)
#define CONFIG_MAX_STOP_SECONDS 1000000
#define CONFIG_MAX_VCPUS ALCOVE_MAX_VCPUS
#define CONFIG_UNSET (-1) /* so the host's settings decide */

/* The first of each is the default. */
/* clang-format off */
enum pull_policy { PULL_MISSING, PULL_ALWAYS, PULL_NEVER };
enum seccomp_mode { SECCOMP_BUILTIN, SECCOMP_UNCONFINED };
enum network_mode { NETWORK_GATEWAY, NETWORK_NONE, NETWORK_ENGINE };
enum isolation { ISOLATION_SHARED, ISOLATION_DEDICATED };
enum restart_policy { RESTART_NO, RESTART_ALWAYS, RESTART_UNLESS_STOPPED, RESTART_ON_FAILURE };
enum denial_action { DENIALS_PAUSE, DENIALS_KILL };
/* clang-format on */

/* A volume or a host directory. In a config that is not complete, an anonymous one is neither. */
struct zone_mount {
	const char *volume, *source, *target;
	bool read_only, idmap, review;
};

struct ulimit {
	const char *name;
	int64_t soft, hard; /* -1 is unlimited */
};

/* What a policy says of one secret. 0 is no limit. */
struct secret_terms {
	const char *name, *env;
	uint64_t lifetime_ms, requests;
};

struct denial_limit {
	int64_t count; /* 0: there is none */
	enum denial_action action;
};

struct zone_policy {
	LIST_OF(const char *) allow;
	struct gateway_limits limits;
	LIST_OF(struct secret_terms) secrets;
	bool allow_own_keys;
	struct denial_limit on_denials;
};

/* As in an image's HEALTHCHECK. 0 is Docker's default. */
struct health_check {
	LIST_OF(const char *) test; /* "NONE"; "CMD" and its words; or "CMD-SHELL" and a line */
	uint64_t interval_ms, timeout_ms, start_period_ms, start_interval_ms, retries;
};

struct engine_config {
	const char *cgroup; /* NULL unless the zone is a container engine's */
	bool has_host_tree;
	const char *namespace, *pod;
	uint64_t listening_pid; /* who has OCI_CALLERS_FD, or 0 */
};

/* A secret that the options or the policy ask for, and the variables of its placeholder. */
struct wanted_secret {
	char *name;
	struct secret_terms terms;
	LIST_OF(const char *) variables;
};

struct zone_size {
	double cpus;
	uint32_t vcpus;
	uint64_t memory_bytes;
};

#define ZONE_DEFAULT_SIZE ((struct zone_size){1, 1, CONFIG_DEFAULT_BYTES})

#define AS_MEMBER(type, key, ...) type key;
#define AS_LIST_MEMBER(type, key, ...) LIST_OF(type) key;

struct process_config {
	PROCESS_KEYS(AS_MEMBER, AS_LIST_MEMBER, AS_LIST_MEMBER)
};

struct zone_config {
	struct process_config process;
	ZONE_KEYS(AS_MEMBER, AS_LIST_MEMBER, AS_LIST_MEMBER)

	/* These follow from the keys. */
	struct zone_size size;
	LIST_OF(struct wanted_secret) wanted_secrets;

	/* As it was written, which is how it is stored and shown. The strings above are its own. */
	cJSON *document;
	void *lists;
};

static inline bool config_has_gateway(const struct zone_config *config)
{
	return config->network == NETWORK_GATEWAY;
}

static inline bool config_has_reviews(const struct zone_config *config)
{
	for_each(mount, config->mounts)
		if (mount->review)
			return true;
	return false;
}

/* Whether its disk can go when its run ends. Changes that await review would keep it. */
static inline bool config_is_disposable(const struct zone_config *config)
{
	return config->auto_remove && !config_has_reviews(config);
}

/* The answer of "alcove-image resolve". An engine's zone has an empty one. */
struct image {
	cJSON *document;
	const char *digest, *disk;
	const cJSON *config; /* the image's own, which is not trusted to have the right types */
};

/* Takes over the document, which may be NULL. */
static inline struct image image_decode(cJSON *document)
{
	return (struct image){document, json_string(document, "digest", ""),
			      json_string(document, "disk", ""), json_get(document, "config")};
}

#endif
