#include "cli/views/networks.h"

#include "cli/views/phrases.h"

/* What Docker calls the networks that its users make on one host. */
#define DRIVER "bridge"
#define SCOPE "local"

static cJSON *make_row(const cJSON *network, bool is_whole)
{
	cJSON *row = cJSON_CreateObject();

	(void)is_whole;
	json_set_string(row, "CreatedAt", phrase_date(phrase_time_ms(network, "created")).text);
	json_set_string(row, "Driver", DRIVER);
	phrase_copy_string(row, "ID", network, "name");
	json_set_string(row, "IPv6", "false");
	json_set_string(row, "Internal", "false");
	phrase_add_labels(row, NULL);
	phrase_copy_string(row, "Name", network, "name");
	json_set_string(row, "Scope", SCOPE);
	return row;
}

static const struct heading headings[] = {
	{"CreatedAt", "CREATED AT"}, {"Driver", "DRIVER"},
	{"ID", "NETWORK ID"},	     {"IPv6", "IPV6"},
	{"Internal", "INTERNAL"},    {"Label", NULL},
	{"Labels", "LABELS"},	     {"Name", "NAME"},
	{"Scope", "SCOPE"},	     {0},
};

const struct listing network_listing = {headings, "{{.ID}}\t{{.Name}}\t{{.Driver}}\t{{.Scope}}",
					make_row};

const struct filter_key network_filter_keys[] = {
	{"dangling", .kind = FILTER_BOOL},
	{"driver", .kind = FILTER_EXACT},
	{"id", .kind = FILTER_PREFIX},
	{"label", .kind = FILTER_LABEL},
	{"name", .kind = FILTER_REGEX},
	{"scope", .kind = FILTER_EXACT},
	{"type", .kind = FILTER_EXACT, .choices = "builtin, custom"},
	{0},
};

cJSON *network_facts(const cJSON *network)
{
	cJSON *facts = cJSON_CreateObject();
	bool is_used = json_first(network, "members") || json_get(network, "error");

	json_set_string(facts, "dangling", is_used ? "false" : "true");
	json_set_string(facts, "driver", DRIVER);
	phrase_copy_string(facts, "id", network, "name");
	json_ensure_object(facts, "labels");
	phrase_copy_string(facts, "name", network, "name");
	json_set_string(facts, "scope", SCOPE);
	json_set_string(facts, "type", "custom");
	return facts;
}
