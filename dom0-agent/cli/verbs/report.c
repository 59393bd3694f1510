/* The verb that sums up what a zone did. */
#include <err.h>
#include <stdio.h>

#include "cli/client.h"
#include "cli/verb.h"
#include "cli/verbs/review.h"
#include "protocol/config_keys.h"

/* False too for a zone that is gone. */
static bool has_review_mount(const cJSON *params)
{
	scoped_call struct call call = {0};
	struct error ignored;

	if (client_call(&call, "inspect", params, &ignored))
		return false;
	for (const cJSON *mount = json_first(json_get(call.result, "config"), CONFIG_KEY(mounts));
	     mount; mount = mount->next)
		if (json_is_true(mount, "review"))
			return true;
	return false;
}

/* The report says itself how old its count is, so a failure need not stop it. */
static void note_pending_changes(const char *zone)
{
	struct error error;
	int code = review_note_changes(zone, &error);

	if (code < 0)
		warnx("%s", error.message);
	if (code)
		warnx("the zone's changes could not be read, so the report may lack the latest");
}

/* Byte for byte, since it is signed. The agent has made it printable. */
static int report(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, "zone", invocation->operands[0]);
	if (has_review_mount(invocation->params))
		note_pending_changes(invocation->operands[0]);
	json_set_bool(invocation->params, "json", json_is_true(invocation->local, "json"));
	if (client_call(&call, "report", invocation->params, error))
		return -1;
	(void)fputs(json_string(call.result, "text", ""), stdout);
	return 0;
}

static const struct cli_option report_options[] = {JSON_OPTION, {0}};

const struct verb report_verbs[] = {
	{
		.name = "report",
		.operands = "ZONE",
		.summary = "Print a signed page on what a zone did, also after its removal",
		.examples = "alcove report job\n"
			    "alcove report --json job >job.json && alcove audit verify job.json\n",
		.options = report_options,
		.min_operands = 1,
		.max_operands = 1,
		.runs_on_host = true,
		.run = report,
	},
	{0},
};
