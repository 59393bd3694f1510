/* alcove-oci: a runtime for container engines, with runc's command line. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/guarded_stream.h"
#include "base/scope.h"
#include "cli/values.h"
#include "oci/container.h"
#include "oci/log.h"
#include "oci/verb.h"
#include "protocol/api.h"

#define DEFAULT_ROOT "/run/alcove-oci"
#define EXIT_EXEC_FAILED 255 /* as in runc, to tell it from the command's own */

static const struct verb *const verb_tables[] = {create_verbs, exec_verbs, control_verbs,
						 query_verbs};

static const struct cli_option global_options[] = {
	{"root", 0, "PATH", "root", value_string,
	 "Where containers are recorded (default " DEFAULT_ROOT ")", false},
	{"log", 0, "PATH", "log", value_string, "Also write messages to this file", false},
	{"log-format", 0, "FORMAT", "log_format", value_string, "text or json", false},
	{"systemd-cgroup", 0, NULL, "systemd_cgroup", NULL,
	 "Have systemd make cgroups; cgroupsPath is SLICE:PREFIX:NAME", false},
	{"annotation", 0, "KEY=VALUE", "annotations", value_pair,
	 "Give it to each new container, in place of its own; repeatable", false},
	{"version", 'v', NULL, "version", NULL, "Print the version", false},
	{"debug", 0, NULL, "debug", NULL, NULL, false},
	{"criu", 0, "PATH", "criu", value_string, NULL, false},
	{"rootless", 0, "MODE", "rootless", value_string, NULL, false},
	{0},
};

int verb_refuse_descriptors(cJSON *object, const char *key, const char *value, struct error *error)
{
	(void)object;
	(void)key;
	return strcmp(value, "0")
		       ? error_set(error, ENOTSUP, "descriptors do not reach into another kernel")
		       : 0;
}

static int print_options(const struct cli_option *option)
{
	puts("\nOptions:");
	for (; option->name; option++)
		if (option->help)
			printf("  --%s %-*s %s\n", option->name, 24 - (int)strlen(option->name),
			       option->value_name ?: "", option->help);
	return 0;
}

static int print_overview(void)
{
	puts("Usage: alcove-oci [OPTIONS] VERB [OPTIONS] [ID]\n\nRuns an engine's containers in zones, in place of runc.\n\nVerbs:");
	for (size_t i = 0; i < ARRAY_LENGTH(verb_tables); i++)
		for (const struct verb *verb = verb_tables[i]; verb->name; verb++)
			printf("  %-10s %s\n", verb->name, verb->summary);
	return print_options(global_options);
}

static const struct verb *find_verb(const char *name, struct error *error)
{
	for (size_t i = 0; i < ARRAY_LENGTH(verb_tables); i++)
		for (const struct verb *verb = verb_tables[i]; verb->name; verb++)
			if (!strcmp(verb->name, name))
				return verb;
	error_set(error, EINVAL, "'%.40s' is not a verb of alcove-oci; --help lists them", name);
	return NULL;
}

static int run_verb(const struct invocation *global, struct error *error)
{
	__attribute__((cleanup(invocation_release))) struct invocation own = {0};
	const struct verb *verb = find_verb(global->operands[0], error);

	if (!verb || options_parse(global->operands + 1, verb->options ?: &(struct cli_option){0},
				   verb->max_operands == ANY_NUMBER, &own, error))
		return -1;
	if (own.wants_help) {
		printf("Usage: alcove-oci %s [OPTIONS] %s\n\n%s\n", verb->name, verb->operands,
		       verb->summary);
		return verb->options ? print_options(verb->options) : 0;
	}
	if (own.operand_count < verb->min_operands ||
	    (verb->max_operands != ANY_NUMBER && own.operand_count > verb->max_operands))
		return error_set(error, EINVAL, "usage: alcove-oci %s [OPTIONS] %s", verb->name,
				 verb->operands);
	json_set_bool(own.params, "systemd_cgroup", json_is_true(global->params, "systemd_cgroup"));
	if (json_get(global->params, "annotations"))
		json_set(own.params, "annotations",
			 cJSON_Duplicate(json_get(global->params, "annotations"), true));
	return verb->run(&own, error);
}

static int run(const struct invocation *global, struct error *error)
{
	const char *format = json_string(global->params, "log_format", "text");

	log_open(json_string(global->params, "log", NULL), !strcmp(format, "json"));
	containers_use_root(json_string(global->params, "root", DEFAULT_ROOT));
	if (strcmp(format, "json") != 0 && strcmp(format, "text") != 0)
		return error_set(error, EINVAL, "invalid log-format: %.40s", format);
	if (json_is_true(global->params, "version"))
		return puts("alcove-oci version " ALCOVE_VERSION "\nspec: " OCI_VERSION) < 0;
	return global->wants_help || !global->operand_count ? print_overview()
							    : run_verb(global, error);
}

int main(int argc, char **argv)
{
	__attribute__((cleanup(invocation_release))) struct invocation global = {0};
	struct error error;

	(void)argc;
	guarded_stream_replace_standard();
	json_abort_without_memory();

	int code = options_parse(argv + 1, global_options, true, &global, &error)
			   ? -1
			   : run(&global, &error);

	if (code >= 0)
		return code;
	log_message("error", error.message);
	return global.operand_count && !strcmp(global.operands[0], "exec") ? EXIT_EXEC_FAILED
									   : EXIT_FAILURE;
}
