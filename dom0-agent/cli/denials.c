#include "cli/denials.h"

#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/client.h"
#include "cli/table.h"

#define MAX_MENTIONS 5

static const struct {
	const char *reason, *text;
} explanations[] = {
	{"no-rule", "no rule can name that"},
	{"no-name", "the client named no host; it must send an SNI or a Host"},
	{"proxy", "the way there is the proxy, which carries only TCP"},
	{"no-member", "no member of the zone's private network has that address"},
	{"wrong-name", "the SNI or Host is not a name that was allowed for that address"},
	{"limit", "the zone is at a limit of its policy"},
	{"method-or-path", "no rule has that method and path; 'alcove audit' shows them"},
	{"own-key", "the zone sent a key of its own; see allow_own_keys in its policy"},
	{"secret-ended", "the secret has expired, or its requests are spent"},
	{"certificate", "dom0 does not trust the server's certificate for that name"},
};

char *denials_describe_target(const cJSON *denial)
{
	const char *host = json_string(denial, "host", "");
	int port = (int)json_integer(denial, "port", 0);

	if (!strcmp(json_string(denial, "protocol", ""), "icmp"))
		return memory_printf("ping to %s", host);
	if (!port)
		return memory_printf("look-up of %s", host);
	return memory_printf("%s to %s:%d%s", json_string(denial, "protocol", ""), host, port,
			     strcmp(json_string(denial, "reason", ""), "no-name") != 0
				     ? ""
				     : " with no SNI or Host");
}

/* NULL if it lacked none. */
static char *describe_allowing(const cJSON *denial)
{
	const char *rule = json_string(denial, "rule", NULL);

	if (!rule)
		return NULL;
	if (json_is_true(denial, "removed"))
		return memory_printf("run with --allow %s", rule);
	return memory_printf("alcove allow %s %s%s", json_string(denial, "name", ""),
			     *rule == '-' ? "-- " : "", rule);
}

static char *describe_opening(const cJSON *denial)
{
	scoped_memory char *allowing = describe_allowing(denial);

	return memory_printf("it leads into a closed range: add %s to the setting internal_ranges, "
			     "and restart the agent and the zone%s%s",
			     json_string(denial, "address", "its address"),
			     allowing ? "; then " : "", allowing ?: "");
}

static char *describe_remedy(const cJSON *denial)
{
	const char *reason = json_string(denial, "reason", ""),
		   *limit = json_string(denial, "limit", NULL);

	if (!strcmp(reason, "closed-address"))
		return describe_opening(denial);
	if (json_string(denial, "rule", NULL))
		return describe_allowing(denial);
	if (limit && !strcmp(limit, "look-ups"))
		return memory_printf("too many look-ups were under way");
	if (limit)
		return memory_printf("run with a higher limits.%s in --policy", limit);
	for (size_t i = 0; i < ARRAY_LENGTH(explanations); i++)
		if (!strcmp(reason, explanations[i].reason))
			return memory_printf("%s", explanations[i].text);
	return memory_printf("%s", reason);
}

void denials_print_table(const cJSON *first)
{
	struct table table = table_with_headings(
		(const char *[]){"LAST", "ZONE", "DENIED", "TIMES", "REMEDY", NULL});

	for (const cJSON *denial = first; denial; denial = denial->next) {
		scoped_memory char *target = denials_describe_target(denial);
		scoped_memory char *remedy = describe_remedy(denial);
		int64_t age_ms =
			timestamp_now() - timestamp_parse(json_string(denial, "time", NULL));

		table_add(&table, "%s ago", units_format_age(age_ms / 1000).text);
		table_add(&table, "%s", json_string(denial, "name", ""));
		table_add(&table, "%s", target);
		table_add(&table, "%.0f", json_number(denial, "count", 0));
		table_add(&table, "%s", remedy);
	}
	table_finish(&table, stdout);
}

char *denials_describe(const cJSON *denial)
{
	scoped_memory char *target = denials_describe_target(denial);
	scoped_memory char *remedy = describe_remedy(denial);

	return memory_printf("%s (%s)", target, remedy);
}

void denials_mention(const char *zone, int64_t since_ms)
{
	scoped_json cJSON *params = cJSON_CreateObject();
	scoped_call struct call call = {0};
	struct error ignored;
	int mentions = 0;

	json_set_string(params, "zone", zone);
	json_set_integer(params, "since_ms", since_ms);
	if (client_call(&call, "denials", params, &ignored))
		return;
	for (const cJSON *denial = json_first(call.result, "denials"); denial;
	     denial = denial->next) {
		scoped_memory char *line = denials_describe(denial);

		if (mentions++ == MAX_MENTIONS) {
			(void)fprintf(stderr, "alcove: 'alcove denials %.12s' lists the rest\n",
				      zone);
			return;
		}
		(void)fprintf(stderr, "alcove: the zone was denied: %s\n", line);
	}
}
