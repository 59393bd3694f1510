/* The "identity" object of the settings; docs/identity.md describes it. */
#ifndef ALCOVE_AGENT_IDENTITY_SETTINGS_H
#define ALCOVE_AGENT_IDENTITY_SETTINGS_H

#include "base/schema.h"

#define IDENTITY_TEXT_BYTES 256
#define IDENTITY_PATH_BYTES 1024

/* What is zero or empty has its default, until identity_settings_complete() fills that in. */
struct identity_settings {
	bool is_disabled;
	char trust_domain[IDENTITY_TEXT_BYTES];
	char issuer[IDENTITY_TEXT_BYTES + sizeof("https://")];
	char audience[IDENTITY_TEXT_BYTES]; /* stays empty if each zone has its own */
	char ca_file[IDENTITY_PATH_BYTES], ca_key_file[IDENTITY_PATH_BYTES];
	int64_t token_seconds, certificate_seconds, key_seconds;
};

extern const struct field identity_settings_fields[];

int identity_settings_check_audience(const char *text, struct error *error);

/* The object, which may be NULL, has passed those fields. */
int identity_settings_read(const cJSON *object, struct identity_settings *settings,
			   struct error *error);

struct identity_settings identity_settings_complete(const struct identity_settings *given);

void identity_settings_describe(const struct identity_settings *settings, cJSON *description);

#endif
