/* The verbs that only look. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/scope.h"
#include "base/units.h"
#include "cli/table.h"
#include "cli/values.h"
#include "oci/agent.h"
#include "oci/cgroup.h"
#include "oci/teardown.h"
#include "oci/verb.h"

#define NS_PER_US 1000

static const char features_text[] =
	"{\"ociVersionMin\":\"1.0.0\",\"ociVersionMax\":\"" OCI_VERSION "\","
	"\"hooks\":[\"prestart\",\"createRuntime\",\"startContainer\",\"poststart\",\"poststop\"],"
	"\"mountOptions\":[\"async\",\"atime\",\"bind\",\"defaults\",\"dev\",\"diratime\",\"exec\","
	"\"lazytime\",\"noatime\",\"nodev\",\"nodiratime\",\"noexec\",\"nolazytime\",\"norelatime\","
	"\"nostrictatime\",\"nosuid\",\"nosymfollow\",\"private\",\"rbind\",\"relatime\",\"ro\","
	"\"rprivate\",\"rro\",\"rw\",\"strictatime\",\"suid\",\"symfollow\",\"sync\",\"tmpcopyup\"],"
	"\"linux\":{\"namespaces\":[\"cgroup\",\"ipc\",\"mount\",\"network\",\"pid\",\"time\",\"uts\"],"
	"\"cgroup\":{\"v1\":false,\"v2\":true,\"systemd\":true,\"systemdUser\":false},"
	"\"seccomp\":{\"enabled\":true},\"apparmor\":{\"enabled\":false},\"selinux\":{\"enabled\":false}},"
	"\"potentiallyUnsafeConfigAnnotations\":[\"io.alcove.allow\",\"io.alcove.audience\","
	"\"io.alcove.cpus\",\"io.alcove.memory\",\"io.alcove.network\",\"io.alcove.policy\","
	"\"io.alcove.secrets\"]}";

/* Takes over the value. */
static int print(cJSON *value, bool is_one_line)
{
	scoped_json cJSON *own = value;
	scoped_memory char *text = is_one_line ? cJSON_PrintUnformatted(own) : cJSON_Print(own);

	return puts(text) < 0 || fflush(stdout);
}

static int value_format(cJSON *object, const char *key, const char *value, struct error *error)
{
	json_set_bool(object, key, !strcmp(value, "json"));
	if (strcmp(value, "json") != 0 && strcmp(value, "table") != 0)
		return error_set(error, EINVAL, "invalid format option; choose table or json");
	return 0;
}

static int state(const struct invocation *invocation, struct error *error)
{
	scoped_container struct container container = CONTAINER_NONE;

	return container_read(invocation->operands[0], &container, error)
		       ? -1
		       : print(container_describe(container.json), false);
}

static void print_table(const cJSON *state)
{
	static const char *const keys[] = {"status", "bundle", "created", "owner", NULL};
	struct table table = table_with_headings(
		(const char *[]){"ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER", NULL});

	for (; state; state = state->next) {
		table_add(&table, "%s", json_string(state, "id", ""));
		table_add(&table, "%d", (int)json_integer(state, "pid", 0));
		for (const char *const *key = keys; *key; key++)
			table_add(&table, "%s", json_string(state, *key, ""));
	}
	table_finish(&table, stdout);
}

static int list(const struct invocation *invocation, struct error *error)
{
	scoped_json cJSON *containers = containers_list(), *states = cJSON_CreateArray();
	bool is_quiet = json_is_true(invocation->params, "quiet");

	(void)error;
	for (const cJSON *json = containers->child; json; json = json->next) {
		if (is_quiet)
			puts(json_string(json, "id", ""));
		else
			cJSON_AddItemToArray(states, container_describe(json));
	}
	if (is_quiet)
		return 0;
	if (json_is_true(invocation->params, "json"))
		return print(cJSON_Duplicate(states, true), true);
	print_table(states->child);
	return 0;
}

static int ps(const struct invocation *invocation, struct error *error)
{
	scoped_container struct container container = CONTAINER_NONE;

	if (container_read(invocation->operands[0], &container, error))
		return -1;

	scoped_json cJSON *pids = cgroup_list_processes(container.json);

	if (json_is_true(invocation->params, "json"))
		return print(cJSON_Duplicate(pids, true), true);
	puts("PID");
	for (const cJSON *pid = pids->child; pid; pid = pid->next)
		printf("%d\n", pid->valueint);
	return 0;
}

static cJSON *begin_event(const cJSON *json, const char *type)
{
	cJSON *event = cJSON_CreateObject();

	json_set_string(event, "type", type);
	json_set_string(event, "id", json_string(json, "id", ""));
	return event;
}

static int print_stats(const cJSON *json, const cJSON *usage)
{
	cJSON *event = begin_event(json, "stats"), *data = json_ensure_object(event, "data");
	cJSON *memory = json_ensure_object(json_ensure_object(data, "memory"), "usage");

	json_set_integer(json_ensure_object(json_ensure_object(data, "cpu"), "usage"), "total",
			 json_integer(usage, "cpu_usage_us", 0) * NS_PER_US);
	json_set_integer(memory, "usage", json_integer(usage, "memory_bytes", 0));
	json_set_integer(memory, "limit", json_integer(usage, "memory_limit_bytes", 0));
	json_set_integer(json_ensure_object(data, "pids"), "current",
			 json_integer(usage, "pids", 0));
	return print(event, true);
}

static int events(const struct invocation *invocation, struct error *error)
{
	scoped_container struct container container = CONTAINER_NONE;
	uint64_t interval_ms;
	int64_t oom_kills = -1;

	if (units_parse_duration(json_string(invocation->params, "interval", "5s"), &interval_ms,
				 error) ||
	    container_read(invocation->operands[0], &container, error))
		return -1;
	if (!interval_ms || interval_ms > INT32_MAX)
		return error_set(error, EINVAL, "the interval must be from 1ms to 24d");
	if (container_is(container.json, "stopped"))
		return error_set(error, EBUSY, "container not running");

	scoped_json cJSON *params = container_target(container.json);

	do {
		scoped_answer struct answer answer = ANSWER_NONE;

		if (agent_call("container.usage", params, -1, &answer, error)) {
			if (json_is_true(invocation->params, "stats"))
				return -1;
			continue;
		}
		if (print_stats(container.json, answer.result) ||
		    json_is_true(invocation->params, "stats"))
			return 0;
		if (oom_kills >= 0 && json_integer(answer.result, "oom_kills", 0) > oom_kills)
			print(begin_event(container.json, "oom"), true);
		oom_kills = json_integer(answer.result, "oom_kills", 0);
	} while (!teardown_await(container.json, (int)interval_ms));
	if (cgroup_count_oom_kills(container.json) <= MAX(oom_kills, 0))
		return 0;
	return print(begin_event(container.json, "oom"), true);
}

static int features(const struct invocation *invocation, struct error *error)
{
	(void)invocation;
	return print(json_parse(features_text, error), false);
}

/* clang-format off */
#define FORMAT_OPTION {"format", 'f', "FORMAT", "json", value_format, "table or json", false}
/* clang-format on */

static const struct cli_option ps_options[] = {FORMAT_OPTION, {0}};
static const struct cli_option list_options[] = {
	FORMAT_OPTION, {"quiet", 'q', NULL, "quiet", NULL, "Only the ids", false}, {0}};

static const struct cli_option events_options[] = {
	{"interval", 0, "DURATION", "interval", value_string, "Between two reports (default 5s)",
	 false},
	{"stats", 0, NULL, "stats", NULL, "Report once, and exit", false},
	{0},
};

const struct verb query_verbs[] = {
	{"state", "ID", "Print a container's state", NULL, 1, 1, state},
	{"list", "", "List the containers under --root", list_options, 0, 0, list},
	{"ps", "ID", "List a container's stand-ins", ps_options, 1, 1, ps},
	{"events", "ID", "Report use of CPU and memory, and OOM kills", events_options, 1, 1,
	 events},
	{"features", "", "Print what this runtime supports", NULL, 0, 0, features},
	{0},
};
