#include "agent/model/egress.h"

#include "base/memory.h"
#include "base/scope.h"
#include "policy/port_range.h"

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
	struct published_ports ports = {0};

	if (count > GATEWAY_MAX_RULES)
		return error_set(error, EINVAL, "a zone can have %d rules, not %zu",
				 GATEWAY_MAX_RULES, count);
	for_each(text, config->publish)
		if (egress_parse_ports(*text, &ports, error))
			return -1;
	if (!config_has_gateway(config) && (count || ports.count || config->publish_all))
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

/* Takes "[IP:][HOSTPORTS]". */
static int parse_host_side(char *text, struct in6_addr *address, struct port_range *range,
			   struct error *error)
{
	if (strchr(text, '/'))
		return error_set(error, EINVAL, "only the zone's port can have a slash after it");

	const char *ports = cut_last(text, ':');

	if (ports && *text && parse_address(text, address, error))
		return -1;
	ports = ports ?: text;
	return *ports && strcmp(ports, "0") != 0 ? port_range_parse(ports, range, error) : 0;
}

static int add_ports(struct published_ports *ports, const struct in6_addr *address,
		     struct port_range host, struct port_range inside, struct error *error)
{
	int more = inside.last - inside.first;

	if (more && host.first && host.last - host.first != more)
		return error_set(error, EINVAL, "the two ranges differ in length");
	if (ports->count + (size_t)more >= GATEWAY_MAX_PUBLISHED)
		return error_set(error, EINVAL, "a zone can publish %d ports at most",
				 GATEWAY_MAX_PUBLISHED);
	for (int i = 0; i <= more; i++) {
		uint16_t first = host.first ? host.first + i : 0;

		ports->each[ports->count++] = (struct published_port){
			*address,
			first,
			more ? first : host.last,
			{.zone_port = inside.first + i, .is_udp = inside.is_udp}};
	}
	return 0;
}

int egress_parse_ports(const char *text, struct published_ports *ports, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", text);
	const char *zone_side = cut_last(copy, ':');
	struct in6_addr address = address_from_ipv4(INADDR_LOOPBACK);
	struct port_range host = {0}, inside;

	if ((zone_side && parse_host_side(copy, &address, &host, error)) ||
	    port_range_parse(zone_side ?: copy, &inside, error))
		return error_wrap(error, "'%.100s' is not [[IP:][HOSTPORT]:]PORT[/udp]", text);
	return add_ports(ports, &address, host, inside, error) ? error_wrap(error, "'%.100s'", text)
							       : 0;
}

int egress_check_port(const char *text, struct error *error)
{
	return egress_parse_ports(text, &(struct published_ports){0}, error);
}

int egress_check_exposed(const char *text, struct error *error)
{
	return port_range_parse(text, &(struct port_range){0}, error);
}

struct published_ports egress_list_ports(const struct zone_config *config)
{
	struct published_ports ports = {0};
	struct error ignored;

	for_each(text, config->publish)
		egress_parse_ports(*text, &ports, &ignored);
	return ports;
}

static bool is_published(const struct published_ports *ports, unsigned int port, bool is_udp)
{
	for (size_t i = 0; i < ports->count; i++)
		if (ports->each[i].inside.zone_port == port &&
		    ports->each[i].inside.is_udp == is_udp)
			return true;
	return false;
}

static int publish_range(const char *text, struct published_ports *ports, cJSON *document,
			 struct error *error)
{
	struct port_range range;

	if (port_range_parse(text, &range, error))
		return -1;
	for (unsigned int port = range.first; port <= range.last; port++) {
		scoped_memory char *one = memory_printf("%u/%s", port, port_protocol(range.is_udp));

		if (is_published(ports, port, range.is_udp))
			continue;
		if (egress_parse_ports(one, ports, error))
			return -1;
		json_append_string(json_ensure_array(document, CONFIG_KEY(publish)), one);
	}
	return 0;
}

int egress_publish_exposed(const struct zone_config *config, const struct image *image,
			   cJSON *document, struct error *error)
{
	struct published_ports ports = egress_list_ports(config);

	for (const cJSON *port = json_first(image->config, "ExposedPorts"); port && port->string;
	     port = port->next)
		if (publish_range(port->string, &ports, document, error))
			return error_wrap(error, "the image's EXPOSE");
	for_each(text, config->exposed_ports)
		if (publish_range(*text, &ports, document, error))
			return -1;
	return 0;
}

cJSON *egress_describe_ports(const struct zone_config *config, const uint16_t *chosen)
{
	struct published_ports ports = egress_list_ports(config);
	cJSON *all = cJSON_CreateArray();

	for (size_t i = 0; i < ports.count; i++) {
		const struct published_port *port = &ports.each[i];
		uint16_t number =
			port->first && port->first == port->last ? port->first : chosen[i];
		cJSON *one = cJSON_CreateObject();

		cJSON_AddItemToArray(all, one);
		json_set_integer(one, "port", port->inside.zone_port);
		json_set_string(one, "protocol", port_protocol(port->inside.is_udp));
		json_set_string(one, "host_address", address_format(&port->address).text);
		json_set(one, "host_port",
			 number ? cJSON_CreateNumber(number) : cJSON_CreateNull());
	}
	return all;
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
