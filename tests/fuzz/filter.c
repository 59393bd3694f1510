/* Each line of the input is what someone gives to --filter. */
#include "cli/format/filter.h"
#include "base/scope.h"
#include "fuzz.h"

static const struct filter_key keys[] = {
	{"name", .kind = FILTER_REGEX},
	{"id", .kind = FILTER_PREFIX},
	{"label", .kind = FILTER_LABEL},
	{"label!", .kind = FILTER_NOT_LABEL},
	{"until", .kind = FILTER_BEFORE},
	{"exited", .kind = FILTER_INTEGER},
	{"expose", .kind = FILTER_PORTS},
	{"reference", .kind = FILTER_GLOB},
	{"dangling", .kind = FILTER_BOOL},
	{"status", FILTER_EXACT, .choices = "up, down"},
	{0},
};

FUZZ(input)
{
	scoped_json cJSON *facts = cJSON_Parse(
		"{\"name\":[\"web\"],\"id\":\"01\",\"labels\":{\"a\":\"1\"},\"expose\":\"80\",\"reference\":\"a/b:1\"}");
	scoped_filter struct filter filter = {0};
	struct error error;

	while (input->length) {
		scoped_memory char *text = input_line(input);
		bool matched = filter_matches(&filter, facts);

		if (filter_add(&filter, keys, text, &error))
			REQUIRE(strstr(error.message, "', column ") &&
				filter_matches(&filter, facts) == matched);
		else if (!strncmp(text, "label=", strlen("label=")))
			REQUIRE(matched || !filter_matches(&filter, facts));
	}
}
