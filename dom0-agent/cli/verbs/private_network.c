/* The verbs for private networks. */
#include "base/memory.h"
#include "base/scope.h"
#include "cli/client.h"
#include "cli/operands.h"
#include "cli/table.h"
#include "cli/values.h"
#include "cli/verb.h"
#include "cli/views/networks.h"
#include "protocol/config_keys.h"

static int create(struct invocation *invocation, struct error *error)
{
	return named_call("network.create", invocation->params, invocation->operands[0], error);
}

static int remove_networks(struct invocation *invocation, struct error *error)
{
	return named_remove(invocation, "network.remove", error);
}

static char *name_members(const cJSON *network)
{
	char *names = memory_printf("%s", json_get(network, "error") ? "(damaged)" : "");

	for (const cJSON *member = json_first(network, "members"); member; member = member->next) {
		scoped_memory char *before = names;

		names = memory_printf("%s%s%s", before, *before ? ", " : "",
				      json_string(member, "name", ""));
	}
	return names;
}

static void print_table(const cJSON *network)
{
	struct table table =
		table_with_headings((const char *[]){"NAME", "SUBNET", "MEMBERS", NULL});

	for (; network; network = network->next) {
		scoped_memory char *members = name_members(network);

		table_add(&table, "%s", json_string(network, "name", ""));
		table_add(&table, "%s", json_string(network, "subnet", "-"));
		table_add(&table, "%s", members);
	}
	table_finish(&table, stdout);
}

static int list(struct invocation *invocation, struct error *error)
{
	cJSON *options = invocation->local;
	scoped_layout struct layout layout = {0};
	scoped_filter struct filter filter = {0};
	scoped_call struct call call = {0};

	if (json_is_true(options, "quiet") && !json_is_true(options, "json"))
		json_set_string(options, "format", "{{.Name}}");
	if (layout_open(&layout, options, &network_listing, error) ||
	    filter_open(&filter, network_filter_keys, options, error) ||
	    client_call(&call, "network.list", NULL, error))
		return -1;

	cJSON *networks = json_ensure_array(call.result, CONFIG_KEY(networks));

	filter_apply(&filter, networks, network_facts);
	if (layout.template)
		return layout_print_all(&layout, networks->child, stdout, error);
	if (json_is_true(options, "json"))
		verb_print_json(networks);
	else
		print_table(networks->child);
	return 0;
}

static int call_for_zone(struct invocation *invocation, const char *method, struct error *error)
{
	scoped_call struct call call = {0};

	json_set_string(invocation->params, "name", invocation->operands[0]);
	json_set_string(invocation->params, "zone", invocation->operands[1]);
	return client_call(&call, method, invocation->params, error);
}

static int connect_zone(struct invocation *invocation, struct error *error)
{
	return call_for_zone(invocation, "network.connect", error);
}

static int disconnect_zone(struct invocation *invocation, struct error *error)
{
	return call_for_zone(invocation, "network.disconnect", error);
}

static const struct cli_option create_options[] = {
	{"subnet", 0, "CIDR", "subnet", value_string,
	 "Its addresses (default: a /24 from 10.201.0.0 on)", false},
	{0},
};

static const struct cli_option list_options[] = {
	{"quiet", 'q', NULL, "quiet", NULL, "Print only names", true},
	{"no-trunc", 0, NULL, "no_trunc", NULL, "Shorten nothing, which it never does", true},
	FILTER_OPTION('f', "Only those with this name, or dangling"),
	FORMAT_OPTION(0),
	JSON_OPTION,
	{0},
};

static const struct cli_option connect_options[] = {
	{"alias", 0, "NAME", "aliases", value_list, "Another name for the zone there", false},
	{0},
};

static const struct cli_option disconnect_options[] = {
	{"force", 'f', NULL, "force", NULL,
	 "Do not wait for the zone's consent, which it never does", true},
	{0},
};

const struct verb private_network_verbs[] = {
	{
		.name = "network create",
		.operands = "NAME",
		.summary = "Make a private network, whose members reach each other by name",
		.examples = "alcove network create shop\n"
			    "alcove run -d --name db --network shop postgres\n",
		.options = create_options,
		.min_operands = 1,
		.max_operands = 1,
		.run = create,
	},
	{
		.name = "network ls",
		.summary = "List private networks and their members",
		.examples = "alcove network ls\n",
		.options = list_options,
		.run = list,
	},
	{
		.name = "network rm",
		.operands = "NAME...",
		.summary = "Remove private networks that have no members",
		.examples = "alcove network rm shop\n",
		.options = named_remove_options,
		.min_operands = 1,
		.max_operands = ANY_NUMBER,
		.run = remove_networks,
	},
	{
		.name = "network connect",
		.operands = "NETWORK ZONE",
		.summary = "Put a zone in a private network",
		.examples = "alcove network connect --alias cache shop redis\n",
		.options = connect_options,
		.min_operands = 2,
		.max_operands = 2,
		.run = connect_zone,
	},
	{
		.name = "network disconnect",
		.operands = "NETWORK ZONE",
		.summary = "Take a zone out of a private network, and cut its connections there",
		.examples = "alcove network disconnect shop redis\n",
		.options = disconnect_options,
		.min_operands = 2,
		.max_operands = 2,
		.run = disconnect_zone,
	},
	{0},
};
