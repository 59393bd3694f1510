#include "agent/workload.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "agent/config.h"
#include "agent/docker_profile.h"
#include "agent/egress.h"
#include "agent/mounts.h"
#include "base/scope.h"
#include "policy/names.h"

static void append_strings(cJSON *array, const cJSON *item)
{
	for (; item; item = item->next)
		if (cJSON_IsString(item))
			json_append_string(array, item->valuestring);
}

cJSON *workload_command(const cJSON *config, const cJSON *image)
{
	cJSON *command = cJSON_CreateArray();
	bool has_entrypoint = json_get(config, "entrypoint");
	const cJSON *arguments = json_first(config, "command");

	/* The image's arguments were meant for the image's entry point. */
	if (!arguments && !has_entrypoint)
		arguments = json_first(image, "Cmd");
	append_strings(command, has_entrypoint ? json_first(config, "entrypoint")
					       : json_first(image, "Entrypoint"));
	append_strings(command, arguments);
	return command;
}

struct alcove_window workload_window(const cJSON *params)
{
	return (struct alcove_window){.rows = (uint16_t)json_integer(params, "rows", 0),
				      .columns = (uint16_t)json_integer(params, "columns", 0)};
}

void workload_add_each(struct spec *spec, enum alcove_spec_tag tag, const cJSON *item)
{
	for (; item; item = item->next)
		if (cJSON_IsString(item))
			spec_add(spec, tag, item->valuestring);
}

static void add_unless_empty(struct spec *spec, enum alcove_spec_tag tag, const char *value)
{
	if (*value)
		spec_add(spec, tag, value);
}

static void add_flag(struct spec *spec, enum alcove_spec_tag tag, bool is_set)
{
	if (is_set)
		spec_add(spec, tag, "");
}

static void add_if_positive(struct spec *spec, enum alcove_spec_tag tag, int64_t value)
{
	if (value > 0)
		spec_add_format(spec, tag, "%" PRId64, value);
}

/* The members that a config and the params of an exec have in common. */
static void add_process(struct spec *spec, const cJSON *process, struct alcove_window window)
{
	workload_add_each(spec, ALCOVE_SPEC_ENV, json_first(process, "env"));
	add_unless_empty(spec, ALCOVE_SPEC_CWD, json_string(process, "workdir", ""));
	add_unless_empty(spec, ALCOVE_SPEC_USER, json_string(process, "user", ""));
	add_flag(spec, ALCOVE_SPEC_STDIN, json_is_true(process, "interactive"));
	if (json_is_true(process, "tty"))
		spec_add_format(spec, ALCOVE_SPEC_TERMINAL, "%u %u", window.rows, window.columns);
}

static void add_hosts(struct spec *spec, const cJSON *config)
{
	struct error ignored;

	spec_add(spec, ALCOVE_SPEC_HOSTNAME, json_string(config, "hostname", ""));
	for (const cJSON *entry = json_first(config, "extra_hosts"); entry; entry = entry->next) {
		scoped_memory char *line = config_hosts_line(entry->valuestring, &ignored);

		if (line)
			spec_add(spec, ALCOVE_SPEC_HOST, line);
	}
}

static void add_limits(struct spec *spec, const cJSON *config)
{
	struct error ignored;

	for (const cJSON *limit = json_first(config, "ulimits"); limit; limit = limit->next)
		spec_add_format(spec, ALCOVE_SPEC_RLIMIT, "%d %" PRId64 " %" PRId64,
				names_rlimit(limit->string, &ignored),
				json_integer(limit, "soft", -1), json_integer(limit, "hard", -1));
	for (const cJSON *sysctl = json_first(config, "sysctls"); sysctl; sysctl = sysctl->next)
		spec_add_format(spec, ALCOVE_SPEC_SYSCTL, "%s=%s", sysctl->string,
				sysctl->valuestring);
	add_if_positive(spec, ALCOVE_SPEC_SHM_BYTES, json_integer(config, "shm_bytes", 0));
	add_if_positive(spec, ALCOVE_SPEC_PIDS_LIMIT, json_integer(config, "pids_limit", 0));
	spec_add_format(spec, ALCOVE_SPEC_CAPABILITIES, "%" PRIu64, config_capabilities(config));
}

static void add_confinement(struct spec *spec, const cJSON *config)
{
	const cJSON *profile = json_get(config, "seccomp_profile");
	struct error ignored;

	/* No kernel takes an empty program, so the start fails rather than go unfiltered. */
	if (profile && docker_profile_add(profile, config_capabilities(config), spec, &ignored))
		spec_add(spec, ALCOVE_SPEC_SECCOMP, "0 ");
	add_flag(spec, ALCOVE_SPEC_UNCONFINED,
		 !strcmp(json_string(config, "seccomp", ""), "unconfined"));
	if (json_is_true(config, "no_new_privileges"))
		spec_add(spec, ALCOVE_SPEC_NO_NEW_PRIVILEGES, "1");
}

void workload_main_spec(const cJSON *config, const cJSON *image, struct alcove_window window,
			struct spec *spec)
{
	scoped_json cJSON *command = workload_command(config, image);

	workload_add_each(spec, ALCOVE_SPEC_ARG, command->child);
	/* The image's come first, so that the config's override them. */
	workload_add_each(spec, ALCOVE_SPEC_ENV, json_first(image, "Env"));
	add_unless_empty(spec, ALCOVE_SPEC_CWD, json_string(image, "WorkingDir", ""));
	add_unless_empty(spec, ALCOVE_SPEC_USER, json_string(image, "User", ""));
	add_process(spec, config, window);
	add_hosts(spec, config);
	add_limits(spec, config);
	add_confinement(spec, config);
	mounts_add_to_spec(config, true, spec);
	add_flag(spec, ALCOVE_SPEC_READ_ONLY, json_is_true(config, "read_only"));
	add_flag(spec, ALCOVE_SPEC_NO_NETWORK, !egress_has_gateway(config));
	add_flag(spec, ALCOVE_SPEC_INIT, json_is_true(config, "init"));
	add_flag(spec, ALCOVE_SPEC_PRIVILEGED, json_is_true(config, "privileged"));
}

void workload_idle_spec(const cJSON *config, struct spec *spec)
{
	spec_add(spec, ALCOVE_SPEC_IDLE, "");
	mounts_add_to_spec(config, false, spec);
	add_hosts(spec, config);
	add_flag(spec, ALCOVE_SPEC_READ_ONLY, json_is_true(config, "read_only"));
}

void workload_exec_spec(const cJSON *params, struct spec *spec)
{
	workload_add_each(spec, ALCOVE_SPEC_ARG, json_first(params, "command"));
	add_process(spec, params, workload_window(params));
}

int workload_stop_signal(const cJSON *config, const cJSON *image)
{
	struct error ignored;
	int signal = names_signal(
		json_string(config, "stop_signal", json_string(image, "StopSignal", "")), &ignored);

	return signal < 0 ? SIGTERM : signal;
}
