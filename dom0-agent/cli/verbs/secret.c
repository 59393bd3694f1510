/* The verbs for secrets. */
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "cli/operands.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"

#define SHORT_DIGEST_LENGTH 19

static char *read_value(struct error *error)
{
	if (!isatty(STDIN_FILENO))
		return file_read_text_fd(STDIN_FILENO, "standard input", 64 * KIB, error);
	return memory_printf("%s", getpass("Value: ") ?: "");
}

static int set(struct invocation *invocation, struct error *error)
{
	scoped_memory char *value = read_value(error);

	if (!value)
		return -1;
	for (size_t length = strlen(value); length && strchr("\r\n", value[length - 1]);)
		value[--length] = '\0';
	if (!*value)
		return error_set(error, EINVAL, "no value came on standard input");
	json_set_string(invocation->params, "value", value);
	return named_call("secret.set", invocation->params, invocation->operands[0], error);
}

static char *join(const cJSON *item)
{
	char *text = memory_printf("%s", cJSON_GetStringValue(item) ?: "-");

	while (item && (item = item->next)) {
		scoped_memory char *start = text;

		text = memory_printf("%s,%s", start, cJSON_GetStringValue(item) ?: "-");
	}
	return text;
}

static const char *describe_place(const cJSON *secret)
{
	if (json_is_true(secret, "aws"))
		return "AWS SigV4";
	return json_string(secret, "header", json_get(secret, "hosts") ? "any" : "-");
}

static void print_table(const cJSON *secret)
{
	struct table table = table_with_headings(
		(const char *[]){"NAME", "HOSTS", "HEADER", "IMAGE", "ZONES", "UPDATED", NULL});

	for (; secret; secret = secret->next) {
		scoped_memory char *hosts = join(json_first(secret, "hosts"));
		int64_t age_ms =
			timestamp_now() - timestamp_parse(json_string(secret, "updated", NULL));

		table_add(&table, "%s", json_string(secret, "name", ""));
		table_add(&table, "%s", hosts);
		table_add(&table, "%s", describe_place(secret));
		table_add(&table, "%.*s", SHORT_DIGEST_LENGTH,
			  json_string(secret, "image_digest", "any"));
		table_add(&table, "%d", cJSON_GetArraySize(json_get(secret, "zones")));
		if (json_get(secret, "error"))
			table_add(&table, "%s", json_string(secret, "error", ""));
		else
			table_add(&table, "%s ago", units_format_age(age_ms / 1000).text);
	}
	table_finish(&table, stdout);
}

static int list(struct invocation *invocation, struct error *error)
{
	return named_list(invocation, "secret.list", "secrets", print_table, error);
}

static int remove_secrets(struct invocation *invocation, struct error *error)
{
	return named_remove(invocation, "secret.remove", error);
}

static const struct cli_option set_options[] = {
	{"host", 0, "HOST", "hosts", value_list,
	 "Send it only to HOST[:PORT] or *.DOMAIN; repeatable", false},
	{"header", 0, "NAME", "header", value_string,
	 "Only in this header (default: as before, or wherever keys go)", false},
	{"aws", 0, NULL, "aws", NULL, "It is ID:SECRET[:TOKEN], and signs as an AWS key does",
	 false},
	{"image", 0, "NAME_OR_DIGEST", "image", value_string,
	 "Only for zones of this image (default: as before, or any)", false},
	{"namespace", 0, "NAME", "namespaces", value_list,
	 "Also for the pods of this Kubernetes namespace; repeatable", false},
	{0},
};

const struct verb secret_verbs[] = {
	{
		.name = "secret set",
		.operands = "NAME",
		.summary = "Store or rotate a secret, read from standard input",
		.examples = "alcove secret set API_KEY --host api.example.com <key.txt\n"
			    "alcove run --secret API_KEY my-agent\n"
			    "alcove secret set API_KEY <new-key.txt\n",
		.options = set_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = set,
	},
	{
		.name = "secret ls",
		.summary = "List secrets, without their values",
		.examples = "alcove secret ls\n",
		.options = named_list_options,
		.run = list,
	},
	{
		.name = "secret rm",
		.operands = "NAME...",
		.summary = "Remove secrets, and take them from running zones",
		.examples = "alcove secret rm API_KEY\n",
		.options = named_remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_secrets,
	},
	{0},
};
