/* The settings "audit" and "metrics"; docs/audit.md describes them. */
#ifndef ALCOVE_AGENT_MONITOR_SETTINGS_H
#define ALCOVE_AGENT_MONITOR_SETTINGS_H

#include <limits.h>

#include "base/schema.h"
#include "policy/prefix.h"

struct audit_settings {
	bool is_enabled;
	uint64_t max_bytes;
	uint64_t records_per_hour;
};

struct metrics_settings {
	bool is_enabled;
	char listen[sizeof(struct address_text)];
	union endpoint address;
	char token_file[PATH_MAX]; /* or empty */
};

extern const struct field audit_settings_fields[], metrics_settings_fields[];

/* file has passed its check. With NULL, these give the defaults. */
struct audit_settings audit_settings_read(const cJSON *file);
struct metrics_settings metrics_settings_read(const cJSON *file);

void monitor_settings_describe(const struct audit_settings *audit,
			       const struct metrics_settings *metrics, cJSON *object);

#endif
