/*
 * The operator's settings; docs/cli.md describes each. One table gives the check, the default and
 * the place of each, so a file is either refused with the key at fault or understood whole.
 */
#ifndef ALCOVE_AGENT_HOST_SETTINGS_H
#define ALCOVE_AGENT_HOST_SETTINGS_H

#include "base/array.h"
#include "base/json.h"
#include "protocol/gateway.h"
#include "protocol/vmm.h"

#define SETTINGS_PATH "/etc/alcove/config.json"

/* Texts that are not given are empty. */
enum token_algorithm {
	TOKEN_ES256,
	TOKEN_RS256,
};

extern const char *const token_algorithm_names[];

struct identity_settings {
	bool is_enabled;
	const char *trust_domain, *issuer;
	const char *audience; /* empty if each zone has its own */
	const char *ca_file, *ca_key_file;
	enum token_algorithm token_algorithm;
	int64_t token_seconds, certificate_seconds, key_seconds;
};

struct audit_settings {
	bool is_enabled;
	uint64_t max_bytes, records_per_hour;
};

struct metrics_settings {
	bool is_enabled;
	const char *listen, *token_file;
};

struct settings {
	double memory_overcommit;
	uint64_t memory_reserve_bytes, memory_wait_ms, default_disk_bytes, log_bytes, first_uid;
	struct vmm_rates rates;
	bool accepts_shared_cache;
	const char *secrets_key_file, *proxy;
	LIST_OF(const char *) internal_ranges;
	struct identity_settings identity;
	struct audit_settings audit;
	struct metrics_settings metrics;

	struct gateway_site site; /* of the ranges and the proxy */
	char *default_issuer;
	cJSON *document;
	void *lists;
};

/*
 * A missing file fails with ENOENT, and still leaves the defaults in settings. Release them whether
 * or not this fails.
 */
int settings_load(const char *path, struct settings *settings, struct error *error);
void settings_release(struct settings *settings);
cJSON *settings_describe(const struct settings *settings);

#endif
