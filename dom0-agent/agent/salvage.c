#include "agent/salvage.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

/* Some members are valid only beside another, which may come later. */
#define PASSES 2

static int try_member(cJSON *config, const char *key, const cJSON *value, struct error *error)
{
	scoped_json cJSON *trial = cJSON_Duplicate(config, true);

	json_set(trial, key, cJSON_Duplicate(value, true));
	if (config_check(trial, error))
		return -1;
	json_set(config, key, cJSON_Duplicate(value, true));
	return 0;
}

static void try_string(cJSON *config, const char *key, const char *text)
{
	scoped_json cJSON *value = cJSON_CreateString(text);
	struct error ignored;

	try_member(config, key, value, &ignored);
}

/* Returns whether all that it left out are keys which this agent does not know. */
static bool copy_valid_members(const cJSON *stored, cJSON *config)
{
	bool has_lost = false;
	struct error error;

	for (int pass = 1; cJSON_IsObject(stored) && pass <= PASSES; pass++)
		for (const cJSON *member = stored->child; member; member = member->next)
			if (try_member(config, member->string, member, &error) && pass == PASSES)
				has_lost |= strstr(error.message, "unknown key") != error.message;
	return !has_lost;
}

/* A zone that cannot be started would otherwise fail at it for ever. */
static void drop_restart_policy(cJSON *config)
{
	cJSON_DeleteItemFromObjectCaseSensitive(config, "restart");
	cJSON_DeleteItemFromObjectCaseSensitive(config, "max_restarts");
}

/* So that removing one of those secrets does not pass the zone's gateway by. */
static void recall_secrets(cJSON *config, const cJSON *secret)
{
	scoped_json cJSON *options = cJSON_CreateArray();
	struct error ignored;

	for (; secret && secret->string; secret = secret->next)
		json_append_string(options, secret->string);
	if (options->child && !json_get(config, "secrets"))
		try_member(config, "secrets", options, &ignored);
}

struct zone *salvage_zone(const char *id, const struct remains *remains)
{
	const cJSON *stored = json_get(remains->record, "config");
	const cJSON *image = json_get(remains->record, "image");
	scoped_memory char *name = memory_printf("damaged-%.*s", ZONE_SHORT_ID_LENGTH, id);
	cJSON *config = cJSON_CreateObject();

	json_set_string(config, "image", "unknown");
	json_set_string(config, "name", name);
	try_string(config, "name", remains->name ?: name);

	bool is_understood = copy_valid_members(stored, config) && remains->is_of_this_version &&
			     json_get(stored, "name") && json_get(stored, "image") &&
			     (config_engine(config) || json_string(image, "digest", NULL));

	drop_restart_policy(config);
	if (!is_understood) {
		json_set_bool(config, "auto_remove", remains->is_disposable);
		recall_secrets(config, remains->secrets);
	}

	struct zone *zone = zone_new(id, config, cJSON_Duplicate(image, true));

	zone->config_state = is_understood ? CONFIG_PARTLY_UNKNOWN : CONFIG_GUESSED;
	return zone;
}

void salvage_note(struct zone *zone, const char *damage)
{
	scoped_memory char *earlier = zone->damage;

	zone->damage = memory_printf("%s%s%s", earlier ?: "", earlier ? "; " : "", damage);
}

void salvage_give_up_name(struct zone *zone)
{
	scoped_memory char *damage = memory_printf("another zone has its name, %s", zone->name);

	salvage_note(zone, damage);
	json_set_string(zone->config, "name", zone->id);
	zone->name = json_string(zone->config, "name", "");
	zone->config_state = CONFIG_GUESSED;
	drop_restart_policy(zone->config);
}
