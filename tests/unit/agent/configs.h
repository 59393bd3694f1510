/* Configs and images from JSON with single quotes. */
#ifndef ALCOVE_TESTS_AGENT_CONFIGS_H
#define ALCOVE_TESTS_AGENT_CONFIGS_H

#include "check.h"

#include "agent/model/config.h"

/* It has an image besides those members. Returns NULL if it is refused. */
static inline struct zone_config *try_config(const char *members, struct error *error)
{
	scoped_memory char *text =
		memory_printf("{'image':'busybox'%s%s}", *members ? "," : "", members);
	scoped_json cJSON *document = json_of(text);

	return config_decode(document, error);
}

static inline struct zone_config *config_of(const char *members)
{
	struct error error;
	struct zone_config *config = try_config(members, &error);

	if (!config)
		fail_msg("%s: %s", members, error.message);
	return config;
}

static inline void assert_config_refused(const char *members, const char *fragment)
{
	struct error error;
	scoped_config struct zone_config *config = try_config(members, &error);

	assert_refused(config ? 0 : -1, &error, fragment);
}

#endif
