/* The verbs about the host itself. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/scope.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/format/layout.h"
#include "cli/host_check.h"
#include "cli/host_report.h"
#include "cli/selftest/selftest.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/host.h"

static void add_count(struct table *table, const char *heading, const cJSON *info, const char *key)
{
	table_add(table, "%s", heading);
	table_add(table, "%" PRId64, json_integer(info, key, 0));
}

static void add_size(struct table *table, const char *heading, const cJSON *info, const char *key)
{
	table_add(table, "%s", heading);
	table_add(table, "%s", units_format_size((uint64_t)json_integer(info, key, 0)).text);
}

static void print_info(const cJSON *info)
{
	struct table table = {.columns = 2};

	table_add(&table, "Back end");
	table_add(&table, "%s", json_string(info, "backend", ""));
	add_count(&table, "ABI version", info, "abi_version");
	table_add(&table, "IOMMU");
	table_add(&table, "%s", json_is_true(info, "iommu") ? "yes" : "no");
	add_count(&table, "CPUs", info, "cpus");
	add_count(&table, "Zones", info, "zones");
	add_count(&table, "Templates", info, "templates");
	add_size(&table, "Memory for zones", info, "pool_bytes");
	add_size(&table, "  free", info, "pool_free_bytes");
	add_size(&table, "  in templates", info, "template_bytes");
	add_size(&table, "  lent by dom0", info, "pool_lent_bytes");
	add_size(&table, "  promised", info, "committed_bytes");
	table_finish(&table, stdout);
}

static int print_by_template(const cJSON *options, cJSON *(*fetch)(struct error *error),
			     struct error *error)
{
	scoped_layout struct layout layout = {0};
	scoped_json cJSON *fields =
		layout_open(&layout, options, NULL, error) ? NULL : fetch(error);

	return fields ? layout_print(&layout, fields, stdout, error) : -1;
}

static int host_info(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (*json_string(invocation->local, "format", ""))
		return print_by_template(invocation->local, host_fetch_info, error);
	if (client_call(&call, "host.info", NULL, error))
		return -1;
	if (json_is_true(invocation->local, "json"))
		verb_print_json(call.result);
	else
		print_info(call.result);
	return 0;
}

static void print_findings(const cJSON *findings)
{
	static const char *const keys[] = {"check", "result", "message", NULL};
	struct table table =
		table_with_headings((const char *[]){"CHECK", "RESULT", "MESSAGE", NULL});

	for (const cJSON *finding = findings->child; finding; finding = finding->next)
		for (const char *const *key = keys; *key; key++)
			table_add(&table, "%s", json_string(finding, *key, ""));
	table_finish(&table, stdout);
}

static int count_failures(const cJSON *findings)
{
	int count = 0;

	for (const cJSON *finding = findings->child; finding; finding = finding->next)
		count += !strcmp(json_string(finding, "result", ""), "failure");
	return count;
}

static int report(const struct host_facts *facts, const cJSON *findings)
{
	struct error error;
	scoped_memory char *name = host_report_write(facts, findings, &error);

	if (name)
		warnx("wrote %s", name);
	else
		verb_complain(&error);
	return name ? 0 : -1;
}

static int host_check(struct invocation *invocation, struct error *error)
{
	struct host_facts facts = host_facts_gather();
	scoped_call struct call call = {0};
	cJSON *findings = facts.runs_on_alcove ? host_check_abi(&facts) : host_check_plain(&facts);
	int code = EXIT_SUCCESS;

	if (!findings && !client_call(&call, "host.info", NULL, error))
		findings = host_check_running(&facts, call.result);
	if (json_is_true(invocation->local, "report") && report(&facts, findings))
		code = EXIT_FAILURE;
	free(facts.cpuinfo);
	if (!findings)
		return -1;
	if (json_is_true(invocation->local, "json"))
		verb_print_json(findings);
	else
		print_findings(findings);
	if (count_failures(findings))
		code = EXIT_FAILURE;
	cJSON_Delete(findings);
	return code;
}

static int host_selftest(struct invocation *invocation, struct error *error)
{
	bool is_json = json_is_true(invocation->local, "json");
	int64_t timeout_ms = json_integer(invocation->local, "timeout", SELFTEST_TIMEOUT_MS);

	if (!timeout_ms)
		return error_set(error, EINVAL, "--timeout must be more than 0");

	scoped_json cJSON *findings =
		selftest_run((uint64_t)timeout_ms, is_json ? NULL : stdout, error);

	if (!findings)
		return -1;

	int failures = count_failures(findings);

	if (is_json)
		verb_print_json(findings);
	else if (failures)
		printf("\nFailed: %d of %d checks.\n", failures, cJSON_GetArraySize(findings));
	else
		printf("\nPassed: all %d checks.\n", cJSON_GetArraySize(findings));
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int host_log(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (client_call(&call, "host.log", invocation->params, error))
		return -1;
	(void)fputs(json_string(call.result, "text", ""), stdout);
	return 0;
}

static int host_stop(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	return client_call(&call, "host.stop", invocation->params, error);
}

/* The CLI's own version is worth having on a machine with no agent, so that is no failure. */
static int version(struct invocation *invocation, struct error *error)
{
	scoped_call struct call call = {0};

	if (*json_string(invocation->local, "format", ""))
		return print_by_template(invocation->local, host_fetch_versions, error);
	printf("alcove %s (API %d)\n", ALCOVE_VERSION, API_VERSION);
	if (client_call(&call, "version", invocation->params, error))
		verb_complain(error);
	else
		printf("alcove-agent %s (API %" PRId64 ")\n",
		       json_string(call.result, "version", ""),
		       json_integer(call.result, "api_version", 0));
	return 0;
}

static const struct cli_option info_options[] = {FORMAT_OPTION('f'), JSON_OPTION, {0}};
static const struct cli_option check_options[] = {
	JSON_OPTION,
	{"report", 0, NULL, "report", NULL,
	 "Also write a file about this host, to send to Alcove's makers", true},
	{0}};
static const struct cli_option selftest_options[] = {
	JSON_OPTION,
	{"timeout", 0, "DURATION", "timeout", value_duration,
	 "Fail a check that takes longer than this (default 2m)", true},
	{0}};
static const struct cli_option version_options[] = {FORMAT_OPTION('f'), {0}};

const struct verb host_verbs[] = {
	{
		.name = "host info",
		.summary = "Show the hypervisor's back end, zones and memory",
		.examples = "alcove host info --json | jq .pool_free_bytes\n",
		.options = info_options,
		.run = host_info,
	},
	{
		.name = "host check",
		.summary = "Say whether this host can boot Alcove, or how well Alcove protects it",
		.examples = "alcove host check\n",
		.options = check_options,
		.runs_on_host = true,
		.run = host_check,
	},
	{
		.name = "host selftest",
		.summary = "Run hostile guests and a zone on this host, and say how each fared",
		.examples = "sudo alcove host selftest\n",
		.options = selftest_options,
		.runs_on_host = true,
		.run = host_selftest,
	},
	{
		.name = "host log",
		.summary = "Print the hypervisor's log",
		.examples = "alcove host log | tail\n",
		.run = host_log,
	},
	{
		.name = "host stop",
		.summary = "Stop every zone for a shutdown, keeping its restart policy",
		.examples = "alcove host stop && poweroff -f\n",
		.run = host_stop,
	},
	{
		.name = "version",
		.summary = "Print the versions of this program and of the agent",
		.examples = "alcove version\n",
		.options = version_options,
		.run = version,
	},
	{0},
};
