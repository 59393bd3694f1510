#include "cli/views/events.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "cli/format/value.h"
#include "cli/views/phrases.h"

static const char *const actions[][2] = {
	{"defined", "create"},	     {"started", "start"},   {"stopped", "die"},
	{"undefined", "destroy"},    {"suspended", "pause"}, {"resumed", "unpause"},
	{"health", "health_status"},
};

const struct filter_key event_filter_keys[] = {
	{"container", .kind = FILTER_PREFIX},
	{"event", FILTER_EXACT,
	 .choices =
		 "create, start, die, destroy, pause, unpause, health_status, defined, started, stopped, undefined, suspended, resumed, pmsuspended, crashed, asked"},
	{"image", .kind = FILTER_EXACT},
	{"label", .kind = FILTER_LABEL},
	{"scope", .kind = FILTER_EXACT},
	{"type", FILTER_EXACT, .choices = "container"},
	{0},
};

/* One that Docker lacks keeps its own name. */
static const char *name_action(const cJSON *event)
{
	const char *type = json_string(event, "type", "");

	for (size_t i = 0; i < ARRAY_LENGTH(actions); i++)
		if (!strcmp(actions[i][0], type))
			return actions[i][1];
	return type;
}

cJSON *event_fields(const cJSON *event)
{
	const char *health = json_string(event, "health", NULL);
	int64_t time_ms = phrase_time_ms(event, "time");
	scoped_memory char *action =
		memory_printf("%s%s%s", name_action(event), health ? ": " : "", health ?: "");
	/* Too large for a double to hold. */
	scoped_memory char *time_ns = memory_printf("%" PRId64 "000000", time_ms);
	scoped_json cJSON *attributes = value_map(json_get(event, "labels"));
	cJSON *fields = cJSON_CreateObject();

	phrase_copy_string(attributes, "image", event, "image");
	phrase_copy_string(attributes, "name", event, "name");
	if (json_get(event, "exit_code"))
		json_set(attributes, "exitCode",
			 phrase_format("%" PRId64, json_integer(event, "exit_code", 0)));
	json_set_string(fields, "status", action);
	phrase_copy_string(fields, "id", event, "zone");
	phrase_copy_string(fields, "from", event, "image");
	json_set_string(fields, "Type", "container");
	json_set_string(fields, "Action", action);
	phrase_copy_string(json_ensure_object(fields, "Actor"), "ID", event, "zone");
	json_set(json_get(fields, "Actor"), "Attributes", value_map(attributes));
	json_set_string(fields, "scope", "local");
	json_set_integer(fields, "time", time_ms / 1000);
	json_set(fields, "timeNano", cJSON_CreateRaw(time_ns));
	return fields;
}

cJSON *event_facts(const cJSON *event)
{
	const char *image = json_string(event, "image", ""), *last = strrchr(image, '/') ?: image;
	cJSON *facts = cJSON_CreateObject();

	json_append_string(json_ensure_array(facts, "container"), json_string(event, "zone", ""));
	json_append_string(json_get(facts, "container"), json_string(event, "name", ""));
	json_append_string(json_ensure_array(facts, "event"), name_action(event));
	json_append_string(json_get(facts, "event"), json_string(event, "type", ""));
	json_append_string(json_ensure_array(facts, "image"), image);
	cJSON_AddItemToArray(
		json_get(facts, "image"),
		phrase_format("%.*s", (int)(last - image + strcspn(last, ":@")), image));
	json_set(facts, "labels", value_map(json_get(event, "labels")));
	json_set_string(facts, "scope", "local");
	json_set_string(facts, "type", "container");
	return facts;
}
