/* The input is what someone gives to --format. */
#include "base/memory.h"
#include "base/scope.h"
#include "cli/views/zone_document.h"
#include "cli/views/zones.h"
#include "fuzz.h"

#define ZONE                                                                                       \
	"{\"name\":\"web\",\"state\":\"running\",\"command\":[\"a\",\"b\"],\"labels\":{\"k\":\"v\"}}"

static void require_place(const struct error *error)
{
	REQUIRE(!strncmp(error->message, "the template, ", strlen("the template, ")));
}

FUZZ(input)
{
	static cJSON *zone, *fields;
	static FILE *sink;
	scoped_memory char *text =
		memory_printf("%.*s", (int)input->length, (const char *)input->bytes);
	scoped_json cJSON *options = cJSON_CreateObject();
	scoped_layout struct layout layout = {0};
	bool is_listing = *text == 't';
	struct error error;

	if (!zone) {
		zone = cJSON_Parse(ZONE);
		fields = zone_document(zone);
		sink = fopen("/dev/null", "w");
	}
	if (!*text)
		return;
	json_set_string(options, "format", text);
	if (layout_open(&layout, options, is_listing ? &zone_listing : NULL, &error) ||
	    (is_listing ? layout_print_all(&layout, zone, sink, &error)
			: layout_print(&layout, fields, sink, &error)))
		require_place(&error);
}
