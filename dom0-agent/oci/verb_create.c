/* The verbs that make containers and start them. */
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "cli/values.h"
#include "oci/bundle.h"
#include "oci/cgroup.h"
#include "oci/hooks.h"
#include "oci/log.h"
#include "oci/pod.h"
#include "oci/stand_in.h"
#include "oci/systemd.h"
#include "oci/teardown.h"
#include "oci/verb.h"

static void keep(cJSON *json, const char *key, const cJSON *value)
{
	if (value)
		json_set(json, key, cJSON_Duplicate(value, true));
}

static int prepare_host(const struct stand_in_plan *plan, const cJSON *options,
			struct record *record, struct stand_in *stand_in, struct error *error)
{
	const cJSON *system = json_get(plan->bundle, "linux");
	bool uses_systemd = json_is_true(options, "systemd_cgroup");

	if (cgroup_prepare(record->json, json_string(system, "cgroupsPath", ""), uses_systemd,
			   error) ||
	    stand_in_make(plan, stand_in, error))
		return -1;
	record_set_stand_in(record->json, stand_in->pid);
	if (record_save(record, error) ||
	    (uses_systemd && systemd_start_scope(record->json, stand_in->pid, error)))
		return -1;
	return cgroup_limit(record->json, json_get(system, "resources"), error);
}

static int create_in_zone(cJSON *json, const cJSON *bundle, const struct stand_in *stand_in,
			  cJSON *params, struct error *error)
{
	scoped_memory char *cgroup =
		memory_printf("%s/" CGROUP_ZONE_CHILD, json_string(json, "cgroup", ""));
	scoped_fd int mount_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
	scoped_fd int memory_limit = cgroup_open(json, "memory.max", O_WRONLY);
	scoped_answer struct answer answer = ANSWER_NONE;

	keep(params, "id", json_get(json, "id"));
	json_set(params, "bundle", cJSON_CreateObjectReference(bundle->child));
	json_set_string(params, "cgroup", cgroup);
	stand_in_describe(stand_in, params);
	if (agent_call("container.create", params, mount_namespace, &answer, error))
		return -1;
	keep(json, "zone", json_get(answer.result, "zone"));
	keep(json, "process", json_get(answer.result, "process"));
	/* Only now, since the agent has checked them. */
	keep(json, "hooks", json_get(bundle, "hooks"));
	return stand_in_connect(stand_in, &answer, memory_limit, error);
}

static int build(const cJSON *options, bool is_detached, struct record *record,
		 struct stand_in *stand_in, struct error *error)
{
	const char *given = json_string(options, "bundle", ".");
	scoped_memory char *folder = realpath(given, NULL);

	if (!folder)
		return error_from_errno(error, "cannot open the bundle %s", given);

	scoped_json cJSON *bundle = bundle_read(folder, error), *params = cJSON_CreateObject();
	cJSON *json = record->json;
	struct stand_in_plan plan = {json, bundle, json_get(bundle, "process"),
				     json_string(options, "console_socket", NULL), is_detached};

	if (!bundle)
		return -1;
	json_set_string(json, "bundle", folder);
	json_set_string(json, "created", timestamp_format(timestamp_now()).text);
	keep(json, "rootfs", json_get(json_get(bundle, "root"), "path"));
	keep(json, "annotations", json_get(bundle, "annotations"));
	keep(json, "settings", plan.settings);
	if (pod_find(bundle, params, error) ||
	    prepare_host(&plan, options, record, stand_in, error) ||
	    create_in_zone(json, bundle, stand_in, params, error) ||
	    hooks_run(json, "prestart", error) || hooks_run(json, "createRuntime", error))
		return -1;
	json_set_string(json, "phase", "created");
	return record_save(record, error)
		       ? -1
		       : stand_in_write_pid(stand_in, json_string(options, "pid_file", NULL),
					    error);
}

static int give_up(const struct record *record, const struct stand_in *stand_in)
{
	struct error error;

	if (teardown_run(record, &error))
		log_message("warning", error.message);
	if (stand_in->pid > 0)
		waitpid(stand_in->pid, NULL, WNOHANG);
	return -1;
}

static int release(struct record *record, struct error *error)
{
	cJSON *json = record->json;
	scoped_json cJSON *params = record_target(json);
	scoped_memory char *path =
		memory_printf("/proc/%d/ns/net", (int)json_integer(json, "pid", 0));
	scoped_fd int network = open(path, O_RDONLY | O_CLOEXEC);

	if (!hooks_run(json, "startContainer", error) &&
	    !agent_call("container.start", params, network, NULL, error)) {
		json_set_string(json, "phase", "running");
		if (!record_save(record, error) && !hooks_run(json, "poststart", error))
			return 0;
	}
	teardown_kill(json);
	return -1;
}

static int create(const struct invocation *invocation, struct error *error)
{
	scoped_record struct record record = RECORD_NONE;
	scoped_stand_in struct stand_in stand_in = STAND_IN_NONE;

	if (record_create(invocation->operands[0], &record, error))
		return -1;
	return build(invocation->params, true, &record, &stand_in, error)
		       ? give_up(&record, &stand_in)
		       : 0;
}

static int start(const struct invocation *invocation, struct error *error)
{
	scoped_record struct record record = RECORD_NONE;

	if (record_lock(invocation->operands[0], &record, error))
		return -1;

	const char *status = record_status(record.json);

	if (!strcmp(status, "created"))
		return release(&record, error);
	if (!strcmp(status, "stopped"))
		return error_set(error, EBUSY, "cannot start a container that has stopped");
	if (!strcmp(status, "running"))
		return error_set(error, EBUSY, "cannot start an already running container");
	return error_set(error, EBUSY, "cannot start a container in the %s state", status);
}

static int run(const struct invocation *invocation, struct error *error)
{
	const char *id = invocation->operands[0];
	bool is_detached = json_is_true(invocation->params, "detach");
	scoped_record struct record record = RECORD_NONE;
	scoped_stand_in struct stand_in stand_in = STAND_IN_NONE;

	if (record_create(id, &record, error))
		return -1;
	if (build(invocation->params, is_detached, &record, &stand_in, error) ||
	    release(&record, error))
		return give_up(&record, &stand_in);
	if (is_detached)
		return 0;

	bool has_terminal = json_is_true(json_get(record.json, "settings"), "terminal");

	record_close(&record);

	int code = stand_in_await(&stand_in, has_terminal);

	/* Another verb may have deleted it meanwhile, and the id may be in use again. */
	if (!json_is_true(invocation->params, "keep") && !record_lock(id, &record, error) &&
	    json_integer(record.json, "pid", 0) == stand_in.pid)
		give_up(&record, &STAND_IN_NONE);
	return code;
}

/* clang-format off */
#define CREATE_OPTIONS PROCESS_OPTIONS, \
	{"bundle", 'b', "PATH", "bundle", value_string, "The bundle's folder (default .)", false}, \
	{"no-pivot", 0, NULL, "no_pivot", NULL, NULL, false}, \
	{"no-new-keyring", 0, NULL, "no_new_keyring", NULL, NULL, false}
/* clang-format on */

static const struct cli_option create_options[] = {CREATE_OPTIONS, {0}};

static const struct cli_option run_options[] = {
	CREATE_OPTIONS,
	DETACH_OPTION,
	{"keep", 0, NULL, "keep", NULL, "Do not delete it when it ends", false},
	{"no-subreaper", 0, NULL, "no_subreaper", NULL, NULL, false},
	{0},
};

const struct verb create_verbs[] = {
	{"create", "ID", "Create a container, whose command waits for start", create_options, 1, 1,
	 create},
	{"start", "ID", "Let a created container's command run", NULL, 1, 1, start},
	{"run", "ID", "Create a container, start it, and wait for it", run_options, 1, 1, run},
	{0},
};
