/* The input is a line that may be a rule or a range, a line with a name, then an IPv4 address. */
#include <stdio.h>

#include "base/scope.h"
#include "fuzz.h"
#include "gateway/broker/policy.h"

#define NOW_MS 1000

static void check_range(const char *text)
{
	struct prefix range, again;
	struct error error;

	if (prefix_parse(text, &range, &error))
		return;
	REQUIRE(range.length <= PREFIX_FULL_LENGTH);
	REQUIRE(!prefix_parse(prefix_format(&range).text, &again, &error));
	REQUIRE(!memcmp(&range, &again, sizeof(range)));
	for (uint32_t bit = 0; bit < PREFIX_FULL_LENGTH; bit++) {
		struct in6_addr address = range.address;

		address.s6_addr[bit / 8] ^= 0x80 >> bit % 8;
		REQUIRE(prefix_contains(&range, &address) == (bit >= range.length));
	}
}

/* Rules are stored as text, so a rule that read back otherwise would change at a restart. */
static void check_spelling(const struct rule *rule)
{
	struct rule again;
	struct error error;

	REQUIRE(!rule_parse(rule_format(rule).text, &again, &error));
	REQUIRE(again.kind == rule->kind && again.port == rule->port);
	REQUIRE(again.is_udp == rule->is_udp && !strcmp(again.name, rule->name));
	REQUIRE(!strcmp(again.method, rule->method) && !strcmp(again.path, rule->path));
	REQUIRE(!memcmp(&again.range, &rule->range, sizeof(again.range)));
}

static enum verdict decide(struct rule rule, int64_t expires_ms, const struct destination *to)
{
	static struct gateway_settings settings = {.rules.count = 1, .ca.certificate = "present"};

	rule.expires_ms = expires_ms;
	settings.rules.each[0] = rule;
	return policy_decide(&settings, to, NOW_MS);
}

static bool is_below(const char *name, const char *domain)
{
	while ((name = strchr(name, '.')))
		if (!strcmp(++name, domain))
			return true;
	return false;
}

static bool covers(const struct rule *rule, const struct destination *to)
{
	if (rule->kind == RULE_RANGE)
		return prefix_contains(&rule->range, &to->address);
	if (rule->kind == RULE_NAME)
		return !strcmp(to->name, rule->name);
	return rule->kind == RULE_PUBLIC || is_below(to->name, rule->name);
}

static bool is_private(uint32_t address)
{
	return address >> 24 == 10 || address >> 24 == 127 || address >> 20 == 0xac1 ||
	       address >> 16 == 0xc0a8 || address >> 16 == 0xa9fe;
}

static void check_verdicts(const struct rule *rule, struct destination to)
{
	bool is_allowed = verdict_allows(decide(*rule, 0, &to));

	if (policy_is_public(&to))
		REQUIRE(is_allowed == covers(rule, &to) &&
			!is_private(address_to_ipv4(&to.address)));
	else if (is_allowed)
		REQUIRE(rule->kind == RULE_RANGE && covers(rule, &to) &&
			rule->range.length >= PREFIX_IPV4_OFFSET + 4);
	REQUIRE(!rule->method[0] || decide(*rule, 0, &to) <= VERDICT_BY_REQUEST);
	REQUIRE(decide(*rule, NOW_MS, &to) == VERDICT_NO_RULE);
	to.port++;
	REQUIRE(!rule->port || decide(*rule, 0, &to) == VERDICT_NO_RULE);
	to.port--;
	to.protocol = rule->is_udp ? PROTOCOL_TCP : PROTOCOL_UDP;
	REQUIRE(decide(*rule, 0, &to) == VERDICT_NO_RULE);
}

/* A zone chooses the names in its denials, and an operator pastes the remedy into a shell. */
static void check_remedy(const struct destination *to)
{
	struct denial denial = {
		.protocol = to->protocol, .port = to->port, .reason = DENIAL_NO_RULE};
	struct error error;
	struct rule rule;

	(void)snprintf(denial.host, sizeof(denial.host), "%s",
		       to->name[0] ? to->name : address_format(&to->address).text);

	struct rule_text remedy = ledger_rule_for(&denial);

	if (!remedy.text[0])
		return;
	REQUIRE(!remedy.text[strspn(remedy.text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:/")]);
	REQUIRE(!rule_parse(remedy.text, &rule, &error));
	REQUIRE(rule.kind == RULE_NAME || rule.range.length == PREFIX_FULL_LENGTH);
	REQUIRE(rule.port == to->port);
	REQUIRE(verdict_allows(decide(rule, 0, to)) || (to->name[0] && !policy_is_public(to)));
}

FUZZ(input)
{
	scoped_memory char *text = input_line(input);
	scoped_memory char *name = input_line(input);
	struct error error;
	struct rule rule;

	check_range(text);
	if (rule_parse(text, &rule, &error)) {
		REQUIRE(!rule.kind && strstr(error.message, "column"));
		return;
	}
	struct destination to = {
		.protocol = rule.is_udp ? PROTOCOL_UDP : PROTOCOL_TCP,
		.has_address = true,
		.address = address_from_ipv4(ntohl(input_u32(input))),
		.port = rule.port ?: HTTPS_PORT,
	};

	if (!host_name_normalise(name, strlen(name), to.name))
		to.name[0] = '\0';
	check_spelling(&rule);
	check_verdicts(&rule, to);
	check_remedy(&to);
}
