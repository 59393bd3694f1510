/* Three lines: the value of --mount, that of -p, and one that a zone sends for "alcove top". */
#include "agent/model/egress.h"
#include "base/scope.h"
#include "cli/values.h"
#include "cli/views/processes.h"
#include "fuzz.h"

static void try_mount(const char *text)
{
	scoped_json cJSON *config = cJSON_CreateObject();
	struct error error;

	if (!value_long_mount(config, "mounts", text, &error))
		REQUIRE(json_first(config, "tmpfs") ||
			*json_string(json_first(config, "mounts"), "target", "") == '/');
}

static void try_ports(const char *text)
{
	struct published_ports ports = {0};
	struct error error;

	REQUIRE(!egress_parse_ports(text, &ports, &error) == !!ports.count);
	for (size_t i = 0; i < ports.count; i++)
		REQUIRE(ports.each[i].inside.zone_port &&
			ports.each[i].first <= ports.each[i].last);
}

static void try_process(char *line)
{
	static char shown[65536];
	struct process_table processes;
	struct error error;
	FILE *stream = fmemopen(shown, sizeof(shown), "w");

	REQUIRE(!process_table_open(&processes, (char *[]){"aux", NULL}, &error));
	process_table_add(&processes, line);
	table_finish(&processes.table, stream);
	REQUIRE(!fclose(stream) && !strchr(shown, '\033'));
}

FUZZ(input)
{
	scoped_memory char *mount = input_line(input), *ports = input_line(input),
			   *process = input_line(input);

	try_mount(mount);
	try_ports(ports);
	try_process(process);
}
