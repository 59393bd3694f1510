#include "agent/audit/report/usage.h"

#include <sys/param.h>

#include "agent/audit/report/tally.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/spool.h"

#define POLICY_VERSION 1
#define MAX_PATH_DEPTH (RULE_PATH_BYTES / 2)
#define FIRST_SHORT_DEPTH 8
/* Any rule allows a ping, and the discard port opens the least. */
#define PING_PORT 9

enum host_use {
	HOST_LOOKED_UP = 1,
	HOST_PINGED = 2,
	HOST_CONNECTED = 4,
};

enum service_use {
	SERVICE_HAS_REQUESTS = 1,
	SERVICE_NEEDS_ALL = 2, /* no rule can spell one of its requests */
};

/* The keys of the first three are rules. */
struct usage {
	struct subject zone;
	struct tally hosts, services, requests, secrets;
	cJSON *config;
	bool has_begun, has_start, is_removed, has_gaps;
	int64_t denials;
};

struct usage *usage_begin(const struct subject *zone)
{
	struct usage *usage = memory_zeroed(sizeof(*usage));

	usage->zone = *zone;
	return usage;
}

static void mark(struct usage *usage, struct tally *tally, const char *key, int64_t use)
{
	struct tally_entry *entry = tally_ensure(tally, key);

	if (entry)
		entry->value |= use;
	else
		usage->has_gaps = true;
}

/* The zone chose the name, and neither "public" nor a wildcard must pass for one. */
static bool parse_host(const char *host, struct rule *rule)
{
	struct error ignored;

	return !strpbrk(host, ":/ ") && !rule_parse(host, rule, &ignored) &&
	       (rule->kind == RULE_NAME || rule->kind == RULE_RANGE);
}

/* The log has only the start of a long one, which may end within an escape. */
static bool parse_request(const char *request, const struct rule *service, struct rule *rule)
{
	size_t method = strcspn(request, " "), length = strlen(request);
	bool is_cut = length >= sizeof(((struct spool_event *)NULL)->text) - 1;
	struct error ignored;

	if (!request[method] || request[method + 1] != '/' || *request == '*')
		return false;
	if (is_cut)
		length = (size_t)(strrchr(request, '/') + 1 - request);

	scoped_memory char *text = memory_printf(
		"%.*s https://%s%.*s%s", (int)method, request, rule_format(service).text,
		(int)(length - method - 1), request + method + 1, is_cut ? "*" : "");

	return !rule_parse(text, rule, &ignored);
}

static void take_connection(struct usage *usage, struct rule service, const cJSON *record)
{
	const char *request = json_string(record, "request", NULL);
	struct rule rule;
	int64_t use = 0;

	service.port = (uint16_t)json_integer(record, "port", 0);
	service.is_udp = !strcmp(json_string(record, "protocol", ""), "udp");
	if (!service.port)
		return;
	if (request)
		use = parse_request(request, &service, &rule) ? SERVICE_HAS_REQUESTS
							      : SERVICE_NEEDS_ALL;
	if (use == SERVICE_HAS_REQUESTS)
		mark(usage, &usage->requests, rule_format(&rule).text, 0);
	mark(usage, &usage->services, rule_format(&service).text, use);
}

static void take_allowed(struct usage *usage, const cJSON *record)
{
	const char *protocol = json_string(record, "protocol", "");
	enum host_use use = !strcmp(protocol, "icmp") ? HOST_PINGED : HOST_CONNECTED;
	struct rule host;

	if (json_string(record, "network", NULL) ||
	    !parse_host(json_string(record, "host", ""), &host))
		return;
	if (!strcmp(protocol, "dns"))
		use = HOST_LOOKED_UP;
	mark(usage, &usage->hosts, rule_format(&host).text, use);
	if (use == HOST_CONNECTED)
		take_connection(usage, host, record);
}

static void take_own(struct usage *usage, const char *type, const cJSON *record)
{
	const cJSON *config = json_get(json_get(record, "params"), "config");
	const char *omitted = strcmp(type, "omitted") ? "" : json_string(record, "of", "");

	usage->has_begun = true;
	usage->has_start |= !strcmp(type, "defined");
	usage->is_removed |= !strcmp(type, "undefined");
	usage->has_gaps |= !strcmp(type, "unwatched") || !strcmp(omitted, "allowed") ||
			   !strcmp(omitted, "secret-used");
	if (!strcmp(type, "command") && config && !usage->config)
		usage->config = cJSON_Duplicate(config, true);
	else if (!strcmp(type, "allowed"))
		take_allowed(usage, record);
	else if (!strcmp(type, "secret-used") && json_string(record, "secret", NULL))
		mark(usage, &usage->secrets, json_string(record, "secret", ""), 0);
	else if (!strcmp(type, "denied"))
		tally_add(&usage->denials, json_integer(record, "count", 1));
}

void usage_take(struct usage *usage, const char *line)
{
	struct record_head head;
	struct error ignored;

	if (!record_parse(line, &head))
		return;

	bool is_own = !strcmp(head.subject.id, usage->zone.id);

	if (!is_own && (head.subject.id[0] || !usage->has_begun || usage->is_removed))
		return;

	scoped_json cJSON *record = json_parse(line, &ignored);

	if (is_own)
		take_own(usage, head.type, record);
	else
		usage->has_gaps |=
			!strcmp(head.type, "records-lost") ||
			(!strcmp(head.type, "agent-started") && !json_is_true(record, "recording"));
}

/* Reverse look-ups, and those that apt makes beside its host's, are answered without a rule. */
static bool needs_no_rule(const char *name)
{
	const char *last_dot = strrchr(name, '.');

	return (last_dot && !strcmp(last_dot, ".arpa") &&
		(strstr(name, ".in-addr.") || strstr(name, ".ip6."))) ||
	       !strncmp(name, "_http._tcp.", strlen("_http._tcp.")) ||
	       !strncmp(name, "_https._tcp.", strlen("_https._tcp."));
}

/*
 * Under a rule for addresses, a connection is put down to the name that was last looked up for its
 * address. So a name that seems only to have been looked up gets the web's ports.
 */
static void add_hosts(const struct usage *usage, struct tally *rules)
{
	for (size_t i = 0; i < usage->hosts.count; i++) {
		const struct tally_entry *host = &usage->hosts.entries[i];
		scoped_memory char *pinged = memory_printf("%s:%d", host->key, PING_PORT);
		struct rule rule;

		if (host->value & HOST_CONNECTED)
			continue;
		if (host->value & HOST_PINGED)
			tally_ensure(rules, pinged);
		else if (parse_host(host->key, &rule) && rule.kind == RULE_NAME &&
			 !needs_no_rule(host->key))
			tally_ensure(rules, host->key);
	}
	for (size_t i = 0; i < usage->services.count; i++)
		if (usage->services.entries[i].value != SERVICE_HAS_REQUESTS)
			tally_ensure(rules, usage->services.entries[i].key);
}

/* Returns whether it had more than so many folders above it, which then stand for all below. */
static bool shorten(char path[RULE_PATH_BYTES], int depth)
{
	char *slash = path;

	while (slash && depth--)
		slash = strchr(slash + 1, '/');
	if (!slash || !slash[1])
		return false;
	memcpy(slash + 1, "*", sizeof("*"));
	return true;
}

static bool add_requests(const struct usage *usage, int depth, struct tally *rules)
{
	bool is_widened = false;
	struct error ignored;

	for (size_t i = 0; i < usage->requests.count; i++) {
		struct rule rule, service;

		rule_parse(usage->requests.entries[i].key, &rule, &ignored);
		service = rule;
		service.method[0] = service.path[0] = '\0';
		if (tally_find(rules, rule_format(&service).text))
			continue;
		is_widened |= shorten(rule.path, depth);
		tally_ensure(rules, rule_format(&rule).text);
	}
	return is_widened;
}

static void add_note(cJSON *notes, char *text)
{
	json_append_string(notes, text);
	free(text);
}

static cJSON *list_rules(const struct usage *usage, cJSON *notes)
{
	cJSON *list = cJSON_CreateArray();
	struct tally rules = {0};
	bool is_widened;
	int depth = MAX_PATH_DEPTH;

	do {
		tally_clear(&rules);
		add_hosts(usage, &rules);
		is_widened = add_requests(usage, depth, &rules);
		depth = MIN(depth - 1, FIRST_SHORT_DEPTH);
	} while (rules.count > GATEWAY_MAX_RULES && depth >= 0);
	if (is_widened)
		add_note(
			notes,
			memory_printf(
				"a zone can have %d rules, so folders stand for the paths below them",
				GATEWAY_MAX_RULES));
	if (rules.count > GATEWAY_MAX_RULES)
		add_note(
			notes,
			memory_printf(
				"these are %zu rules, and a zone can have %d; put *.DOMAIN or a range in place of some",
				rules.count, GATEWAY_MAX_RULES));
	for (size_t i = 0; i < rules.count; i++)
		json_append_string(list, rules.entries[i].key);
	tally_clear(&rules);
	return list;
}

/* With the terms, and the variable, that the zone had for it. */
static cJSON *describe_secret(const char *name, const cJSON *config)
{
	const cJSON *given = json_first(json_get(config, CONFIG_KEY(policy)), CONFIG_KEY(secrets));
	size_t length = strlen(name);

	while (given && strcmp(json_string(given, "name", ""), name) != 0)
		given = given->next;

	cJSON *terms = given ? cJSON_Duplicate(given, true) : cJSON_CreateObject();

	json_set_string(terms, "name", name);
	for (const cJSON *option = json_first(config, CONFIG_KEY(secrets)); option;
	     option = option->next) {
		const char *text = cJSON_GetStringValue(option) ?: "";

		if (!strncmp(text, name, length) && text[length] == '=' && !json_get(terms, "env"))
			json_set_string(terms, "env", text + length + 1);
	}
	return terms;
}

/* Without the zone's own limits, it would be wider than the policy that the zone had. */
static cJSON *make_policy(const struct usage *usage, const cJSON *config, cJSON *notes)
{
	static const char *const kept[] = {"limits", "on_denials", "allow_own_keys"};
	const cJSON *old = json_get(config, CONFIG_KEY(policy));
	cJSON *policy = cJSON_CreateObject();

	json_set_integer(policy, "version", POLICY_VERSION);
	json_set(policy, CONFIG_KEY(allow), list_rules(usage, notes));
	for (size_t i = 0; i < usage->secrets.count; i++)
		cJSON_AddItemToArray(json_ensure_array(policy, CONFIG_KEY(secrets)),
				     describe_secret(usage->secrets.entries[i].key, config));
	for (size_t i = 0; i < ARRAY_LENGTH(kept); i++)
		if (json_get(old, kept[i]))
			json_set(policy, kept[i], cJSON_Duplicate(json_get(old, kept[i]), true));
	return policy;
}

void usage_end(struct usage *usage, const cJSON *config, cJSON *result)
{
	cJSON *notes = json_ensure_array(result, "notes");

	json_set(result, "policy", make_policy(usage, config ?: usage->config, notes));
	if (usage->has_gaps || !usage->has_start)
		add_note(
			notes,
			memory_printf(
				"the audit log lacks part of what the zone did, so rules may be missing; 'alcove report %.12s' says why",
				usage->zone.id));
	if (usage->denials)
		add_note(
			notes,
			memory_printf(
				"what the zone was denied is left out; 'alcove denials %.12s' lists it",
				usage->zone.id));
	tally_clear(&usage->hosts);
	tally_clear(&usage->services);
	tally_clear(&usage->requests);
	tally_clear(&usage->secrets);
	cJSON_Delete(usage->config);
	free(usage);
}
