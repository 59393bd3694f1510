/* The operator's settings; docs/cli.md describes each. */
#ifndef ALCOVE_AGENT_SETTINGS_H
#define ALCOVE_AGENT_SETTINGS_H

#include <limits.h>
#include <sys/types.h>

#include "agent/identity/settings.h"
#include "agent/monitor_settings.h"
#include "base/json.h"
#include "protocol/gateway.h"
#include "protocol/vmm.h"

#define SETTINGS_PATH "/etc/alcove/config.json"

struct settings {
	double memory_overcommit;
	uint64_t memory_reserve_bytes;
	uint64_t memory_wait_ms;
	uint64_t default_disk_bytes;
	uint64_t log_bytes;
	struct vmm_rates rates;
	bool accepts_shared_cache;
	uid_t first_uid;
	char secrets_key_file[PATH_MAX];
	struct gateway_site site;
	struct identity_settings identity;
	struct audit_settings audit;
	struct metrics_settings metrics;
};

/* A missing file fails with ENOENT, and still leaves the defaults in settings. */
int settings_load(const char *path, struct settings *settings, struct error *error);

cJSON *settings_describe(const struct settings *settings);

#endif
