/* The input is lines, each of which someone gives to commit's --change. */
#include "agent/model/image_config.h"
#include "base/scope.h"
#include "fuzz.h"

FUZZ(input)
{
	scoped_json cJSON *settings = cJSON_CreateObject();
	bool sets_command = false;
	struct error error;

	while (input->length) {
		scoped_memory char *line = input_line(input);

		if (image_config_change(settings, line, &sets_command, &error))
			return;
	}
	for (const cJSON *item = json_first(settings, "Env"); item; item = item->next)
		REQUIRE(*item->valuestring != '=' && strchr(item->valuestring, '='));
	REQUIRE(!sets_command || cJSON_IsArray(json_get(settings, "Cmd")));
}
