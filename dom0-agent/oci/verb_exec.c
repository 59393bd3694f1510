/* The verb that adds a process to a container. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/scope.h"
#include "cli/values.h"
#include "oci/container.h"
#include "oci/stand_in.h"
#include "oci/verb.h"
#include "protocol/api.h"

static void append_all(cJSON *object, const char *key, const cJSON *item)
{
	for (; item; item = item->next)
		cJSON_AddItemToArray(json_ensure_array(object, key), cJSON_Duplicate(item, true));
}

static int parse_id(const char *text, char ending, cJSON **number, struct error *error)
{
	char *end;
	unsigned long id = strtoul(text, &end, 10);

	if (end == text || (*end && *end != ending))
		return error_set(error, EINVAL, "'%.40s' is not a number", text);
	*number = cJSON_CreateNumber((double)id);
	return 0;
}

static int value_user(cJSON *object, const char *key, const char *value, struct error *error)
{
	const char *colon = strchr(value, ':');
	cJSON *number = NULL;

	if (parse_id(value, ':', &number, error))
		return -1;
	json_set(json_ensure_object(object, key), "uid", number);
	if (colon && parse_id(colon + 1, '\0', &number, error))
		return -1;
	if (colon)
		json_set(json_get(object, key), "gid", number);
	return 0;
}

static int value_group(cJSON *object, const char *key, const char *value, struct error *error)
{
	cJSON *number = NULL;

	return parse_id(value, '\0', &number, error)
		       ? -1
		       : !cJSON_AddItemToArray(json_ensure_array(object, key), number);
}

/* The container's own process, with the command and the options over it. */
static cJSON *derive_settings(const struct invocation *invocation, const cJSON *json)
{
	static const char *const widened[] = {"bounding", "effective", "permitted", NULL};
	const cJSON *options = invocation->params;
	cJSON *settings = cJSON_Duplicate(json_get(json, "settings"), true);
	cJSON *user = json_ensure_object(settings, "user");

	json_set(settings, "args",
		 cJSON_CreateStringArray((const char *const *)invocation->operands + 1,
					 invocation->operand_count - 1));
	json_set_bool(settings, "terminal", json_is_true(options, "tty"));
	if (json_get(options, "cwd"))
		json_set_string(settings, "cwd", json_string(options, "cwd", ""));
	if (json_get(options, "no_new_privs"))
		json_set_bool(settings, "noNewPrivileges", json_is_true(options, "no_new_privs"));
	append_all(settings, "env", json_first(options, "env"));
	append_all(user, "additionalGids", json_first(options, "groups"));
	for (const cJSON *id = json_first(options, "user"); id; id = id->next)
		json_set(user, id->string, cJSON_Duplicate(id, false));
	for (const char *const *set = widened; *set && json_get(options, "caps"); set++)
		append_all(json_ensure_object(settings, "capabilities"), *set,
			   json_first(options, "caps"));
	return settings;
}

static int check_status(const cJSON *json, struct error *error)
{
	if (container_is(json, "paused"))
		return error_set(error, EBUSY, "cannot exec in a paused container");
	if (!container_is(json, "created") && !container_is(json, "running"))
		return error_set(error, EBUSY, "cannot exec in a stopped container");
	return 0;
}

static int launch(const struct stand_in_plan *plan, const char *pid_file, struct stand_in *stand_in,
		  struct error *error)
{
	scoped_json cJSON *params = container_target(plan->json);
	scoped_answer struct answer answer = ANSWER_NONE;

	if (stand_in_make(plan, stand_in, error))
		return -1;
	json_set(params, "settings", cJSON_Duplicate(plan->settings, true));
	stand_in_describe(stand_in, params);
	if (agent_call("container.exec", params, -1, &answer, error) ||
	    stand_in_write_pid(stand_in, pid_file, error))
		return -1;
	return stand_in_connect(stand_in, &answer, error);
}

static int exec(const struct invocation *invocation, struct error *error)
{
	const cJSON *options = invocation->params;
	const char *file = json_string(options, "process", NULL);
	scoped_container struct container container = CONTAINER_NONE;
	scoped_stand_in struct stand_in stand_in = STAND_IN_NONE;

	if (container_read(invocation->operands[0], &container, error) ||
	    check_status(container.json, error))
		return -1;

	scoped_json cJSON *settings =
		file ? json_read_file(AT_FDCWD, file, API_MAX_REQUEST_BYTES / 2, error)
		     : derive_settings(invocation, container.json);
	struct stand_in_plan plan = {container.json, NULL, settings,
				     json_string(options, "console_socket", NULL),
				     .is_detached = json_is_true(options, "detach")};

	if (settings && !launch(&plan, json_string(options, "pid_file", NULL), &stand_in, error))
		return plan.is_detached
			       ? 0
			       : stand_in_await(&stand_in, json_is_true(settings, "terminal"));
	/* An engine would take the stand-in's exit for the command's. */
	if (stand_in.pid > 0 && !kill(stand_in.pid, SIGKILL))
		waitpid(stand_in.pid, NULL, 0);
	return -1;
}

static const struct cli_option exec_options[] = {
	PROCESS_OPTIONS,
	DETACH_OPTION,
	{"process", 'p', "PATH", "process", value_string,
	 "A process in JSON, in place of a command", false},
	{"cwd", 0, "PATH", "cwd", value_string, "The working directory", false},
	{"env", 'e', "NAME=VALUE", "env", value_list, "Set a variable; repeatable", false},
	{"tty", 't', NULL, "tty", NULL, "Give it a terminal", false},
	{"user", 'u', "UID[:GID]", "user", value_user, "Run as this user", false},
	{"additional-gids", 'g', "GID", "groups", value_group, "Add a group; repeatable", false},
	{"cap", 'c', "NAME", "caps", value_list, "Add a capability; repeatable", false},
	{"no-new-privs", 0, NULL, "no_new_privs", NULL, "Let it gain no privileges", false},
	{"process-label", 0, "LABEL", "label", value_string, NULL, false},
	{"apparmor", 0, "PROFILE", "apparmor", value_string, NULL, false},
	{0},
};

const struct verb exec_verbs[] = {
	{"exec", "ID [COMMAND [ARG...]]", "Run a further process in a container", exec_options, 1,
	 ANY_NUMBER, exec},
	{0},
};
