#include "agent/model/egress.h"

#include "base/memory.h"
#include "base/scope.h"

#define POLICY_TEXT_VERSION 1
#define MS_PER_HOUR 3600000ULL

int egress_check_rule(const char *text, struct error *error)
{
	struct rule rule;

	return rule_parse(text, &rule, error);
}

static bool has_request_rule(const char *const *texts, size_t count)
{
	struct error ignored;

	for (struct rule rule; count--; texts++)
		if (!rule_parse(*texts, &rule, &ignored) && rule.method[0])
			return true;
	return false;
}

bool egress_has_request_rule(const struct zone_config *config)
{
	return has_request_rule(config->allow.each, config->allow.count) ||
	       has_request_rule(config->policy.allow.each, config->policy.allow.count);
}

int egress_check_config(const struct zone_config *config, struct error *error)
{
	size_t count = config->allow.count + config->policy.allow.count;

	if (count > GATEWAY_MAX_RULES)
		return error_set(error, EINVAL, "a zone can have %d rules, not %zu",
				 GATEWAY_MAX_RULES, count);
	if (config->publish.count > GATEWAY_MAX_PUBLISHED)
		return error_set(error, EINVAL, "a zone can publish %d ports at most",
				 GATEWAY_MAX_PUBLISHED);
	if (!config_has_gateway(config) && (count || config->publish.count))
		return error_set(
			error, EINVAL,
			"a zone with no network cannot have rules or published ports; drop --network none");
	if (!config_has_gateway(config) && config->ask_ms)
		return error_set(error, EINVAL,
				 "a zone with no network has nothing to ask; drop --network none");
	if (config->ask_ms > EGRESS_MAX_ASK_HOURS * MS_PER_HOUR)
		return error_set(error, EINVAL, "a connection can wait %d hours at most",
				 EGRESS_MAX_ASK_HOURS);
	return 0;
}

static struct rule *find(struct gateway_rules *rules, const struct rule *rule)
{
	for (uint32_t i = 0; i < rules->count; i++)
		if (!strcmp(rule_format(&rules->each[i]).text, rule_format(rule).text))
			return &rules->each[i];
	return NULL;
}

int egress_add(struct gateway_rules *rules, const struct rule *rule, struct error *error)
{
	struct rule *old = find(rules, rule);

	if (!old && rules->count == GATEWAY_MAX_RULES)
		return error_set(error, EINVAL, "the zone has %d rules already; revoke one first",
				 GATEWAY_MAX_RULES);
	if (!old)
		rules->each[rules->count++] = *rule;
	else if (old->expires_ms && (!rule->expires_ms || rule->expires_ms > old->expires_ms))
		old->expires_ms = rule->expires_ms;
	return 0;
}

bool egress_remove(struct gateway_rules *rules, const struct rule *rule)
{
	struct rule *old = find(rules, rule);

	if (old)
		memmove(old, old + 1, (size_t)(rules->each + --rules->count - old) * sizeof(*old));
	return old;
}

static int add_each(struct gateway_rules *rules, const char *const *texts, size_t count,
		    struct error *error)
{
	for (struct rule rule; count--; texts++)
		if (rule_parse(*texts, &rule, error) || egress_add(rules, &rule, error))
			return -1;
	return 0;
}

int egress_load_first(const struct zone_config *config, struct gateway_rules *rules,
		      struct error *error)
{
	if (add_each(rules, config->policy.allow.each, config->policy.allow.count, error))
		return -1;
	return add_each(rules, config->allow.each, config->allow.count, error);
}

/* Cuts the text at the last such character, and returns what followed it, or NULL. */
static char *cut_last(char *text, char separator)
{
	char *found = strrchr(text, separator);

	if (found)
		*found++ = '\0';
	return found;
}

static int parse_address(char *text, struct in6_addr *address, struct error *error)
{
	struct prefix prefix;
	size_t length = strlen(text);

	if (*text == '[' && text[length - 1] == ']') {
		text[length - 1] = '\0';
		text++;
	}
	if (prefix_parse(text, &prefix, error))
		return -1;
	*address = prefix.address;
	return 0;
}

int egress_parse_endpoint(const char *text, union endpoint *endpoint, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", text);
	const char *port = cut_last(copy, ':');
	struct in6_addr address = address_from_ipv4(INADDR_LOOPBACK);
	uint16_t number;

	if ((port && parse_address(copy, &address, error)) ||
	    port_parse(port ?: copy, &number, error))
		return -1;
	*endpoint = endpoint_make(&address, number);
	return 0;
}

int egress_parse_port(const char *text, union endpoint *endpoint, struct gateway_port *port,
		      struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", text);
	const char *protocol = cut_last(copy, '/') ?: "tcp";
	const char *zone_port = cut_last(copy, ':');

	port->is_udp = !strcmp(protocol, "udp");
	if (!zone_port || strchr(copy, '/') || (!port->is_udp && strcmp(protocol, "tcp") != 0))
		return error_set(error, EINVAL, "'%.100s' is not [IP:]HOSTPORT:PORT[/udp]", text);
	if (egress_parse_endpoint(copy, endpoint, error) ||
	    port_parse(zone_port, &port->zone_port, error))
		return error_wrap(error, "'%.100s'", text);
	return 0;
}

int egress_check_port(const char *text, struct error *error)
{
	struct gateway_port port;
	union endpoint endpoint;

	return egress_parse_port(text, &endpoint, &port, error);
}

static int compare_items(const void *left, const void *right)
{
	const cJSON *one = *(cJSON *const *)left, *other = *(cJSON *const *)right;

	if (one->string)
		return strcmp(one->string, other->string);

	scoped_memory char *one_text = cJSON_PrintUnformatted(one),
			   *other_text = cJSON_PrintUnformatted(other);

	return strcmp(one_text, other_text);
}

/* In a policy, the order of a list means nothing either. */
static void sort_deeply(cJSON *value)
{
	size_t count = (size_t)cJSON_GetArraySize(value);

	if (!count)
		return;

	scoped_memory cJSON **items = memory_zeroed(count * sizeof(void *));

	for (size_t i = 0; i < count; i++)
		sort_deeply(items[i] = cJSON_DetachItemViaPointer(value, value->child));
	qsort(items, count, sizeof(void *), compare_items);
	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(value, items[i]);
}

static void add_as_written(cJSON *policy, const struct zone_config *config, const char *key)
{
	for (const cJSON *item = json_first(config->document, key); item; item = item->next)
		cJSON_AddItemToArray(json_ensure_array(policy, key), cJSON_Duplicate(item, true));
}

char *egress_policy_text(const struct zone_config *config, const struct gateway_rules *rules,
			 const cJSON *networks)
{
	scoped_json cJSON *policy =
		cJSON_Duplicate(json_get(config->document, CONFIG_KEY(policy)), true)
			?: cJSON_CreateObject();
	cJSON *allowed = cJSON_CreateArray();

	json_set_integer(policy, "version", POLICY_TEXT_VERSION);
	json_set_string(policy, CONFIG_KEY(network),
			json_string(config->document, CONFIG_KEY(network), "gateway"));
	json_set(policy, CONFIG_KEY(allow), allowed);
	for (uint32_t i = 0; i < rules->count; i++)
		json_append_string(allowed, rule_format(&rules->each[i]).text);
	add_as_written(policy, config, CONFIG_KEY(publish));
	add_as_written(policy, config, CONFIG_KEY(secrets));
	if (networks)
		json_set(policy, CONFIG_KEY(networks), cJSON_Duplicate(networks, true));
	sort_deeply(policy);

	scoped_memory char *text = cJSON_PrintUnformatted(policy);

	return memory_printf("%s\n", text);
}
