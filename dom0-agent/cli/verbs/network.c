/* The verbs for what a zone may reach. */
#include <err.h>
#include <stdio.h>

#include "base/scope.h"
#include "cli/client.h"
#include "cli/denials.h"
#include "cli/questions.h"
#include "cli/values.h"
#include "cli/verb.h"

static int call_with_operands(struct invocation *invocation, const char *method, struct call *call,
			      struct error *error)
{
	if (invocation->operand_count > 0)
		json_set_string(invocation->params, "zone", invocation->operands[0]);
	if (invocation->operand_count > 1)
		json_set_string(invocation->params, "rule", invocation->operands[1]);
	return client_call(call, method, invocation->params, error);
}

static int allow(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	return call_with_operands(invocation, "allow", &call, error);
}

static int deny(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	return call_with_operands(invocation, "deny", &call, error);
}

static int revoke_rule(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	return call_with_operands(invocation, "revoke", &call, error);
}

static int describe(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (call_with_operands(invocation, "network", &call, error))
		return -1;
	verb_print_json(call.result);
	return 0;
}

/* The method's result has a list of its own name. */
static int list(struct invocation *invocation, const char *method,
		void (*print_table)(const cJSON *first), struct error *error)
{
	scoped_call struct call call = {0};

	if (call_with_operands(invocation, method, &call, error))
		return -1;

	const cJSON *item = json_first(call.result, method);

	for (const cJSON *each = json_first(call.result, "errors"); each; each = each->next)
		warnx("%s", each->valuestring);
	if (!json_is_true(invocation->local, "json")) {
		print_table(item);
		return 0;
	}
	for (; item; item = item->next) {
		scoped_memory char *line = cJSON_PrintUnformatted(item);

		puts(line);
	}
	return 0;
}

static int list_denials(struct invocation *invocation, struct error *error)
{
	return list(invocation, "denials", denials_print_table, error);
}

static int list_pending(struct invocation *invocation, struct error *error)
{
	return list(invocation, "pending", questions_print_table, error);
}

static int suggest(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (call_with_operands(invocation, "policy.suggest", &call, error))
		return -1;
	for (const cJSON *note = json_first(call.result, "notes"); note; note = note->next)
		warnx("%s", note->valuestring);
	verb_print_json(json_get(call.result, "policy"));
	return 0;
}

static const struct cli_option deny_options[] = {
	{"for", 0, "DURATION", "duration_ms", value_duration, "Ask again after this long", false},
	{0},
};

static const struct cli_option allow_options[] = {
	{"for", 0, "DURATION", "duration_ms", value_duration, "Revoke it after this long", false},
	{0},
};

static const struct cli_option json_options[] = {JSON_OPTION, {0}};

const struct verb network_verbs[] = {
	{
		.name = "allow",
		.operands = "ZONE RULE",
		.summary = "Let a zone reach a host, a domain or a range",
		.examples = "alcove allow job api.example.com\n"
			    "alcove allow job '*.example.org:22' --for 10m\n"
			    "alcove allow job 10.1.2.0/24:123/udp\n",
		.options = allow_options,
		.min_operands = 2,
		.max_operands = 2,
		.run = allow,
	},
	{
		.name = "deny",
		.operands = "ZONE RULE",
		.summary = "Refuse what a zone with --ask waits for, and ask no more about it",
		.examples = "alcove deny job tracker.example.com\n"
			    "alcove deny job public --for 1h\n",
		.options = deny_options,
		.min_operands = 2,
		.max_operands = 2,
		.run = deny,
	},
	{
		.name = "pending",
		.operands = "[ZONE]",
		.summary = "Show the connections that wait for 'allow' or 'deny'",
		.examples = "alcove pending job\n",
		.options = json_options,
		.max_operands = 1,
		.run = list_pending,
	},
	{
		.name = "revoke",
		.operands = "ZONE RULE",
		.summary = "Take a rule away, and end the connections that it allowed",
		.examples = "alcove revoke job api.example.com\n",
		.min_operands = 2,
		.max_operands = 2,
		.run = revoke_rule,
	},
	{
		.name = "denials",
		.operands = "[ZONE]",
		.summary = "Show what zones were refused, and what would allow it",
		.examples = "alcove denials job\n",
		.options = json_options,
		.max_operands = 1,
		.run = list_denials,
	},
	{
		.name = "policy suggest",
		.operands = "ZONE",
		.summary = "Print the narrowest policy that allows what a zone used",
		.examples = "alcove policy suggest job > policy.json\n"
			    "alcove run --policy policy.json busybox sh /job.sh\n",
		.options = json_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = suggest,
	},
	{
		.name = "network",
		.operands = "ZONE",
		.summary = "Print a zone's rules, published ports and traffic as JSON",
		.examples = "alcove network job | jq -r '.rules[].rule'\n",
		.min_operands = 1,
		.max_operands = 1,
		.run = describe,
	},
	{0},
};
