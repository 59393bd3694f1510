/* The verbs that signal, pause, limit and delete containers. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/units.h"
#include "cli/values.h"
#include "oci/agent.h"
#include "oci/cgroup.h"
#include "oci/teardown.h"
#include "oci/verb.h"
#include "policy/names.h"

/* For the zone to pass on the last output and report the end, before it is no longer asked. */
#define KILL_PATIENCE_MS 10000

static int refuse_stopped(const cJSON *json, struct error *error)
{
	return container_is(json, "stopped") ? error_set(error, EBUSY, "container not running") : 0;
}

static int send_signal(const cJSON *json, int signal_number, bool is_for_all, struct error *error)
{
	scoped_json cJSON *params = container_target(json);
	scoped_memory char *number = memory_printf("%d", signal_number);

	json_set_string(params, "signal", number);
	if (!agent_call(is_for_all ? "container.signal" : "signal", params, -1, NULL, error))
		return 0;

	scoped_fd int pidfd = container_open_stand_in(json);

	/* The stand-in has a way of its own, for when the agent is down. */
	if (error->code == ECONNREFUSED && signal_number != SIGSTOP &&
	    !pidfd_send_signal(pidfd, signal_number, NULL, 0))
		return 0;
	/* The workload has ended, and the stand-in is about to. */
	return teardown_await(json, KILL_PATIENCE_MS) ? 0 : -1;
}

static int kill_container(const struct invocation *invocation, struct error *error)
{
	int signal_number = names_signal(invocation->operands[1] ?: "TERM", error);
	bool is_for_all = json_is_true(invocation->params, "all");
	scoped_container struct container container = CONTAINER_NONE;

	if (signal_number < 0 || container_read(invocation->operands[0], &container, error))
		return -1;
	if (refuse_stopped(container.json, error))
		return is_for_all ? 0 : -1;
	if (signal_number != SIGKILL)
		return send_signal(container.json, signal_number, is_for_all, error);
	if (send_signal(container.json, SIGKILL, false, error) ||
	    !teardown_await(container.json, KILL_PATIENCE_MS))
		teardown_kill(container.json);
	return 0;
}

static int delete(const struct invocation *invocation, struct error *error)
{
	bool is_forced = json_is_true(invocation->params, "force");
	scoped_container struct container container = CONTAINER_NONE;

	if (container_lock(invocation->operands[0], &container, error))
		return is_forced && error->code == ESRCH ? 0 : -1;

	const char *status = container_status(container.json);

	if (!is_forced && (!strcmp(status, "running") || !strcmp(status, "paused")))
		return error_set(error, EBUSY, "cannot delete container %s that is not stopped: %s",
				 invocation->operands[0], status);
	return teardown_run(&container, error);
}

static int set_frozen(const char *id, bool is_frozen, struct error *error)
{
	scoped_container struct container container = CONTAINER_NONE;

	if (container_lock(id, &container, error))
		return -1;
	if (!container_is(container.json, is_frozen ? "running" : "paused"))
		return error_set(error, EBUSY, "container not %s",
				 is_frozen ? "running" : "paused");

	scoped_json cJSON *params = container_target(container.json);

	json_set_bool(params, "frozen", is_frozen);
	json_set_string(container.json, "phase", is_frozen ? "paused" : "running");
	return agent_call("container.freeze", params, -1, NULL, error)
		       ? -1
		       : container_save(&container, error);
}

static int pause_container(const struct invocation *invocation, struct error *error)
{
	return set_frozen(invocation->operands[0], true, error);
}

static int resume(const struct invocation *invocation, struct error *error)
{
	return set_frozen(invocation->operands[0], false, error);
}

/* key is "GROUP.MEMBER" of the resources. */
static cJSON *group_of(cJSON *object, const char *key)
{
	scoped_memory char *group = memory_printf("%.*s", (int)strcspn(key, "."), key);

	return json_ensure_object(json_ensure_object(object, "resources"), group);
}

static int value_amount(cJSON *object, const char *key, const char *value, struct error *error)
{
	uint64_t amount = 0;

	if (strcmp(value, "-1") != 0 && units_parse_size(value, &amount, error))
		return -1;
	json_set_integer(group_of(object, key), strchr(key, '.') + 1,
			 *value == '-' ? -1 : (int64_t)amount);
	return 0;
}

static int value_set(cJSON *object, const char *key, const char *value, struct error *error)
{
	return value_string(group_of(object, key), strchr(key, '.') + 1, value, error);
}

static int value_resources(cJSON *object, const char *key, const char *value, struct error *error)
{
	scoped_memory char *text =
		strcmp(value, "-") ? file_read_text(AT_FDCWD, value, MIB, error)
				   : file_read_text_fd(STDIN_FILENO, "standard input", MIB, error);
	cJSON *resources = text ? json_parse(text, error) : NULL;

	if (resources)
		json_set(object, key, resources);
	return resources ? 0 : -1;
}

static int update(const struct invocation *invocation, struct error *error)
{
	const cJSON *resources = json_get(invocation->params, "resources");
	scoped_container struct container container = CONTAINER_NONE;

	if (container_lock(invocation->operands[0], &container, error) ||
	    refuse_stopped(container.json, error))
		return -1;

	scoped_json cJSON *params = container_target(container.json);

	json_set(params, "resources", cJSON_Duplicate(resources, true) ?: cJSON_CreateObject());
	return agent_call("container.update", params, -1, NULL, error)
		       ? -1
		       : cgroup_limit(container.json, resources, error);
}

static const struct cli_option kill_options[] = {
	{"all", 'a', NULL, "all", NULL, "To every process in it", false}, {0}};
static const struct cli_option delete_options[] = {
	{"force", 'f', NULL, "force", NULL, "Kill it if it runs", false}, {0}};

static const struct cli_option update_options[] = {
	{"resources", 'r', "PATH", "resources", value_resources,
	 "The resources in JSON; - is standard input", false},
	{"cpu-period", 0, "MICROSECONDS", "cpu.period", value_amount, "The period of the quota",
	 false},
	{"cpu-quota", 0, "MICROSECONDS", "cpu.quota", value_amount, "CPU time in each period",
	 false},
	{"cpu-share", 0, "N", "cpu.shares", value_amount, "Its weight against others", false},
	{"cpuset-cpus", 0, "LIST", "cpu.cpus", value_set, "The host's CPUs that it may use", false},
	{"cpuset-mems", 0, "LIST", "cpu.mems", value_set, NULL, false},
	{"memory", 0, "SIZE", "memory.limit", value_amount,
	 "The memory limit, within the zone's size", false},
	{"memory-reservation", 0, "SIZE", "memory.reservation", value_amount,
	 "Memory that is reclaimed last", false},
	{"memory-swap", 0, "SIZE", "memory.swap", value_amount, NULL, false},
	{"pids-limit", 0, "N", "pids.limit", value_amount, "The most processes", false},
	{0},
};

const struct verb control_verbs[] = {
	{"kill", "ID [SIGNAL]", "Send a signal, by default TERM", kill_options, 1, 2,
	 kill_container},
	{"delete", "ID", "Free all that a container has", delete_options, 1, 1, delete},
	{"pause", "ID", "Freeze a container's processes", NULL, 1, 1, pause_container},
	{"resume", "ID", "Thaw them", NULL, 1, 1, resume},
	{"update", "ID", "Change a container's limits", update_options, 1, 1, update},
	{0},
};
