#include "agent/model/workload.h"

#include <inttypes.h>
#include <signal.h>

#include "agent/model/config.h"
#include "agent/model/docker_profile.h"
#include "agent/model/words.h"
#include "base/scope.h"
#include "policy/names.h"

static void append_strings(cJSON *array, const cJSON *item)
{
	for (; item; item = item->next)
		if (cJSON_IsString(item))
			json_append_string(array, item->valuestring);
}

cJSON *workload_command(const struct zone_config *config, const struct image *image)
{
	cJSON *command = cJSON_CreateArray();

	if (!config->entrypoint.each)
		append_strings(command, json_first(image->config, "Entrypoint"));
	for_each(word, config->entrypoint)
		json_append_string(command, *word);
	/* The image's arguments were meant for the image's entry point. */
	if (!config->entrypoint.each && !config->process.command.count)
		append_strings(command, json_first(image->config, "Cmd"));
	for_each(word, config->process.command)
		json_append_string(command, *word);
	return command;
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

static void add_process(struct spec *spec, const struct process_config *process,
			struct alcove_window window)
{
	for_each(variable, process->env)
		spec_add(spec, ALCOVE_SPEC_ENV, *variable);
	add_unless_empty(spec, ALCOVE_SPEC_CWD, process->workdir);
	add_unless_empty(spec, ALCOVE_SPEC_USER, process->user);
	add_flag(spec, ALCOVE_SPEC_STDIN, process->interactive);
	if (process->tty)
		spec_add_format(spec, ALCOVE_SPEC_TERMINAL, "%u %u", window.rows, window.columns);
}

static void add_hosts(struct spec *spec, const struct zone_config *config)
{
	struct error ignored;

	spec_add(spec, ALCOVE_SPEC_HOSTNAME, config->hostname);
	for_each(entry, config->extra_hosts) {
		scoped_memory char *line = words_hosts_line(*entry, &ignored);

		spec_add(spec, ALCOVE_SPEC_HOST, line);
	}
}

static void add_limits(struct spec *spec, const struct zone_config *config)
{
	struct error ignored;

	for_each(limit, config->ulimits)
		spec_add_format(spec, ALCOVE_SPEC_RLIMIT, "%d %" PRId64 " %" PRId64,
				names_rlimit(limit->name, &ignored), limit->soft, limit->hard);
	for_each(sysctl, config->sysctls)
		spec_add_format(spec, ALCOVE_SPEC_SYSCTL, "%s=%s", sysctl->key, sysctl->value);
	add_if_positive(spec, ALCOVE_SPEC_SHM_BYTES, config->shm_bytes);
	add_if_positive(spec, ALCOVE_SPEC_PIDS_LIMIT, config->pids_limit);
	spec_add_format(spec, ALCOVE_SPEC_CAPABILITIES, "%" PRIu64, config_capabilities(config));
}

static void add_confinement(struct spec *spec, const struct zone_config *config)
{
	const cJSON *profile = config->seccomp_profile;
	struct error ignored;

	/* No kernel takes an empty program, so the start fails rather than go unfiltered. */
	if (profile && docker_profile_add(profile, config_capabilities(config), spec, &ignored))
		spec_add(spec, ALCOVE_SPEC_SECCOMP, "0 ");
	add_flag(spec, ALCOVE_SPEC_UNCONFINED, config->seccomp == SECCOMP_UNCONFINED);
	if (config->no_new_privileges)
		spec_add(spec, ALCOVE_SPEC_NO_NEW_PRIVILEGES, "1");
}

void workload_main_spec(const struct zone_config *config, const struct image *image,
			struct alcove_window window, struct spec *spec)
{
	scoped_json cJSON *command = workload_command(config, image);

	workload_add_each(spec, ALCOVE_SPEC_ARG, command->child);
	/* The image's come first, so that the config's override them. */
	workload_add_each(spec, ALCOVE_SPEC_ENV, json_first(image->config, "Env"));
	add_unless_empty(spec, ALCOVE_SPEC_CWD, json_string(image->config, "WorkingDir", ""));
	add_unless_empty(spec, ALCOVE_SPEC_USER, json_string(image->config, "User", ""));
	add_process(spec, &config->process, window);
	add_hosts(spec, config);
	add_limits(spec, config);
	add_confinement(spec, config);
	mounts_add_to_spec(config, true, spec);
	add_flag(spec, ALCOVE_SPEC_READ_ONLY, config->read_only);
	add_flag(spec, ALCOVE_SPEC_NO_NETWORK, !config_has_gateway(config));
	add_flag(spec, ALCOVE_SPEC_INIT, config->init);
	add_flag(spec, ALCOVE_SPEC_PRIVILEGED, config->privileged);
}

void workload_idle_spec(const struct zone_config *config, struct spec *spec)
{
	spec_add(spec, ALCOVE_SPEC_IDLE, "");
	mounts_add_to_spec(config, false, spec);
	add_hosts(spec, config);
	add_flag(spec, ALCOVE_SPEC_READ_ONLY, config->read_only);
}

void workload_exec_spec(const struct process_config *process, struct alcove_window window,
			struct spec *spec)
{
	for_each(word, process->command)
		spec_add(spec, ALCOVE_SPEC_ARG, *word);
	add_process(spec, process, window);
}

int workload_stop_signal(const struct zone_config *config, const struct image *image)
{
	struct error ignored;
	int signal =
		(int)config->stop_signal
			?: names_signal(json_string(image->config, "StopSignal", ""), &ignored);

	return signal < 0 ? SIGTERM : signal;
}
