#include "agent/model/workload.h"

#include <alcove/network.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>

#include "agent/model/config.h"
#include "agent/model/seccomp_profile.h"
#include "agent/model/words.h"
#include "base/memory.h"
#include "base/scope.h"
#include "policy/names.h"

#define DEFAULT_SHM_BYTES (64 << 20)
/* Linux gives a connect() up after two minutes. Each further retry adds as much. */
#define SYN_RETRIES_TO_SPARE 8
#define LONGEST_SYN_PAUSE_MS 120000
#define STANDARD_HOSTS                                                                             \
	"127.0.0.1\tlocalhost\n"                                                                   \
	"::1\tlocalhost ip6-localhost ip6-loopback\n"                                              \
	"ff02::1\tip6-allnodes\n"                                                                  \
	"ff02::2\tip6-allrouters\n"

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

cJSON *workload_labels(const struct zone_config *config, const struct image *image)
{
	cJSON *labels = cJSON_CreateObject();

	for (const cJSON *label = json_first(image->config, "Labels"); label; label = label->next)
		if (label->string && cJSON_IsString(label))
			json_set_string(labels, label->string, label->valuestring);
	for_each(label, config->labels)
		json_set_string(labels, label->key, label->value);
	return labels;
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

static void add_names(struct spec *spec, const struct zone_config *config)
{
	scoped_memory char *hosts = memory_printf(STANDARD_HOSTS);
	struct error ignored;

	for_each(entry, config->extra_hosts) {
		scoped_memory char *before = hosts, *line = words_hosts_line(*entry, &ignored);

		hosts = memory_printf("%s%s\n", before, line);
	}
	spec_add(spec, ALCOVE_SPEC_HOSTNAME, config->hostname);
	add_unless_empty(spec, ALCOVE_SPEC_DOMAINNAME, config->domain_name ?: "");
	spec_add_format(spec, ALCOVE_SPEC_FILE, "/etc/hostname %s\n", config->hostname);
	if (config->domain_name)
		spec_add_format(spec, ALCOVE_SPEC_FILE, "/etc/hosts %s127.0.1.1\t%s.%s %s\n", hosts,
				config->hostname, config->domain_name, config->hostname);
	else
		spec_add_format(spec, ALCOVE_SPEC_FILE, "/etc/hosts %s127.0.1.1\t%s\n", hosts,
				config->hostname);
	spec_add(spec, ALCOVE_SPEC_FILE,
		 "/etc/resolv.conf nameserver " ALCOVE_NET_GATEWAY_TEXT "\n");
}

/* What Docker mounts in every container, and an engine lists in its bundle. */
static void add_standard_mounts(struct spec *spec, const struct zone_config *config)
{
	const char *access = config->privileged ? "rw" : "ro";

	spec_add(spec, ALCOVE_SPEC_MOUNT, "proc " MOUNTS_INERT " proc /proc");
	spec_add_format(spec, ALCOVE_SPEC_MOUNT, "sysfs " MOUNTS_INERT ",%s sysfs /sys", access);
	spec_add_format(spec, ALCOVE_SPEC_MOUNT,
			"cgroup2 " MOUNTS_INERT ",%s cgroup2 /sys/fs/cgroup", access);
	spec_add(spec, ALCOVE_SPEC_MOUNT,
		 config->privileged ? "devtmpfs nosuid devtmpfs /dev" : MOUNTS_PLAIN_DEV);
	spec_add(spec, ALCOVE_SPEC_MOUNT,
		 "devpts nosuid,noexec,ptmxmode=0666,mode=0620,gid=5 devpts /dev/pts");
	spec_add(spec, ALCOVE_SPEC_MOUNT, "mqueue " MOUNTS_INERT " mqueue /dev/mqueue");
	spec_add_format(spec, ALCOVE_SPEC_MOUNT,
			"tmpfs " MOUNTS_INERT ",mode=1777,size=%" PRId64 " shm /dev/shm",
			config->shm_bytes > 0 ? config->shm_bytes : DEFAULT_SHM_BYTES);
	if (!config->privileged)
		spec_add(spec, ALCOVE_SPEC_READ_ONLY_PATH, "/proc/sys");
}

static void add_limits(struct spec *spec, const struct zone_config *config)
{
	struct error ignored;

	for_each(limit, config->ulimits)
		spec_add_format(spec, ALCOVE_SPEC_RLIMIT, "%d %" PRId64 " %" PRId64,
				names_rlimit(limit->name, &ignored), limit->soft, limit->hard);
	if (config->ask_ms)
		spec_add_format(spec, ALCOVE_SPEC_SYSCTL, "net.ipv4.tcp_syn_retries=%" PRIu64,
				SYN_RETRIES_TO_SPARE + config->ask_ms / LONGEST_SYN_PAUSE_MS);
	for_each(sysctl, config->sysctls)
		spec_add_format(spec, ALCOVE_SPEC_SYSCTL, "%s=%s", sysctl->key, sysctl->value);
	for_each(group, config->extra_groups)
		spec_add(spec, ALCOVE_SPEC_EXTRA_GROUP, *group);
	if (config->oom_score)
		spec_add_format(spec, ALCOVE_SPEC_OOM_SCORE, "%" PRId64, config->oom_score);
	if (config->pids_limit > 0)
		spec_add_format(spec, ALCOVE_SPEC_CGROUP, "pids.max=%" PRId64, config->pids_limit);
	spec_add_format(spec, ALCOVE_SPEC_CAPABILITY_SETS, "%" PRIu64, config_capabilities(config));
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
	add_names(spec, config);
	add_limits(spec, config);
	add_confinement(spec, config);
	add_standard_mounts(spec, config);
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
	add_flag(spec, ALCOVE_SPEC_PRIVILEGED, config->privileged);
	add_flag(spec, ALCOVE_SPEC_READ_ONLY, config->read_only);
}

void workload_prepare_spec(const struct image *image, struct spec *spec)
{
	scoped_json cJSON *command = workload_command(&(struct zone_config){0}, image);

	workload_add_each(spec, ALCOVE_SPEC_ARG, command->child);
	workload_add_each(spec, ALCOVE_SPEC_ENV, json_first(image->config, "Env"));
}

void workload_add_rehearsal(struct spec *spec)
{
	const struct zone_config plain = {.hostname = "localhost"};

	add_names(spec, &plain);
	add_standard_mounts(spec, &plain);
	/* As engines ask. */
	spec_add(spec, ALCOVE_SPEC_MASKED_PATH, "/proc/keys");
	spec_add(spec, ALCOVE_SPEC_MASKED_PATH, "/sys/firmware");
	spec_add(spec, ALCOVE_SPEC_OOM_SCORE, "0");
	spec_add_format(spec, ALCOVE_SPEC_RLIMIT, "%d 1024 1024", RLIMIT_NOFILE);
	spec_add(spec, ALCOVE_SPEC_CGROUP, "cpu.weight=100");
	spec_add(spec, ALCOVE_SPEC_NO_NEW_PRIVILEGES, "1");
	spec_add(spec, ALCOVE_SPEC_REHEARSE, "");
	spec_add(spec, ALCOVE_SPEC_DISPOSABLE, "");
	spec_add(spec, ALCOVE_SPEC_REPORT_PROGRAMS, "");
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
