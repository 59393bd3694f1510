/* The verbs that stop, pause, update, await and remove zones. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/operands.h"
#include "cli/run_options.h"
#include "cli/values.h"
#include "cli/verb.h"

static void print_exit_code(const char *operand, const cJSON *result)
{
	(void)operand;
	printf("%" PRId64 "\n", json_integer(result, "exit_code", 0));
}

static int stop(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "stop", each_zone_print_name);
}

static int kill_zones(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "kill", each_zone_print_name);
}

static int restart(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "restart", each_zone_print_name);
}

static int pause_zones(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "pause", each_zone_print_name);
}

static int unpause_zones(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "unpause", each_zone_print_name);
}

static int update(struct invocation *invocation, struct error *error)
{
	cJSON *changes = invocation->params;

	if (!changes->child)
		return error_set(error, EINVAL, "name what to change; see 'alcove update --help'");
	invocation->params = cJSON_CreateObject();
	json_set(invocation->params, "config", changes);
	return each_zone_call(invocation, "update", each_zone_print_name);
}

static int wait_for_zones(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "wait", print_exit_code);
}

static void print_removal(const char *operand, const cJSON *result)
{
	struct error warning;

	each_zone_print_name(operand, result);
	if (!json_get(result, "warning"))
		return;
	error_set(&warning, 0, "%s", json_string(result, "warning", ""));
	verb_complain(&warning);
}

static int remove_zones(struct invocation *invocation, struct error *error)
{
	(void)error;
	return each_zone_call(invocation, "remove", print_removal);
}

static const struct cli_option stop_options[] = {
	{"timeout", 't', "SECONDS", "timeout", value_integer,
	 "Wait this long before killing (default 10; -1 never kills)", false},
	{"time", 0, "SECONDS", "timeout", value_integer, NULL, false},
	{"signal", 's', "SIGNAL", "signal", value_string, "Send this, not the image's stop signal",
	 false},
	{0},
};

static const struct cli_option kill_options[] = {
	{"signal", 's', "SIGNAL", "signal", value_string, "Its name or number (default KILL)",
	 false},
	{0},
};

static const struct cli_option remove_options[] = {
	{"force", 'f', NULL, "force", NULL, "End running zones first", false},
	{"no-flush", 0, NULL, "no_flush", NULL, "With -f: lose what they have not synced", false},
	{"volumes", 'v', NULL, "volumes", NULL, "Remove their anonymous volumes too", false},
	REFUSED_OPTION("link", 'l', "zones have no links; use 'alcove network disconnect'"),
	{0},
};

const struct verb lifecycle_verbs[] = {
	{
		.name = "stop",
		.operands = "ZONE...",
		.summary = "Ask zones to end, and kill those that do not",
		.examples = "alcove stop web\n"
			    "alcove stop -t 60 db\n",
		.options = stop_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = stop,
	},
	{
		.name = "kill",
		.operands = "ZONE...",
		.summary = "Send a signal to zones' main processes",
		.examples = "alcove kill web\n"
			    "alcove kill -s HUP web\n",
		.options = kill_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = kill_zones,
	},
	{
		.name = "restart",
		.operands = "ZONE...",
		.summary = "Stop zones and start them again, keeping their disks",
		.examples = "alcove restart -t 2 web\n",
		.options = stop_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = restart,
	},
	{
		.name = "pause",
		.operands = "ZONE...",
		.summary = "Freeze zones",
		.examples = "alcove pause web\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = pause_zones,
	},
	{
		.name = "unpause",
		.operands = "ZONE...",
		.summary = "Let frozen zones go on",
		.examples = "alcove unpause web\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = unpause_zones,
	},
	{
		.name = "update",
		.operands = "ZONE...",
		.summary = "Change zones' limits or restart policy",
		.examples = "alcove update --restart on-failure:3 web\n"
			    "alcove update --cpus 0.5 --pids-limit 100 job\n",
		.options = update_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = update,
	},
	{
		.name = "wait",
		.operands = "ZONE...",
		.summary = "Wait for zones to end, and print their exit codes",
		.examples = "alcove wait job\n",
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = wait_for_zones,
	},
	{
		.name = "rm",
		.operands = "ZONE...",
		.summary = "Remove zones, with their disks and logs",
		.examples = "alcove rm job\n"
			    "alcove rm -f $(alcove ps -aq)\n",
		.options = remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_zones,
	},
	{0},
};
