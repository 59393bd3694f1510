/* The rule that a denial names, held against the function that decides. Nothing is dialled. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/array.h"
#include "gateway/broker/policy.h"

#define PUBLIC "11.2.3.4"

static enum verdict decide(const char *rule, const struct destination *destination)
{
	static struct gateway_settings settings = {.rules.count = 1};
	struct error error;

	assert_int_equal(rule_parse(rule, settings.rules.each, &error), 0);
	return policy_decide(&settings, destination, 1);
}

static struct destination to(enum protocol protocol, const char *host, uint16_t port)
{
	struct destination destination = {.protocol = protocol, .port = port, .has_address = true};
	struct prefix address;
	struct error error;

	if (prefix_parse(host, &address, &error)) {
		memcpy(destination.name, host, strlen(host) + 1);
		prefix_parse(PUBLIC, &address, &error);
	}
	destination.address = address.address;
	destination.is_dom0 = !strcmp(host, "192.0.0.1");
	return destination;
}

static void a_denial_names_a_rule_that_works_or_none(void **state)
{
	static const struct {
		struct denial denial;
		const char *rule;
	} cases[] = {
		{{.protocol = PROTOCOL_DNS, .host = "a.test"}, "a.test"},
		{{.protocol = PROTOCOL_ICMP, .host = "a.test"}, "a.test"},
		{{.protocol = PROTOCOL_TCP, .host = "a.test", .port = 22}, "a.test:22"},
		{{.protocol = PROTOCOL_UDP, .host = "10.0.0.1", .port = 7}, "10.0.0.1:7/udp"},
		{{.protocol = PROTOCOL_TCP, .host = "192.0.0.1", .port = 7}, "192.0.0.1:7"},
		{{.protocol = PROTOCOL_DNS, .host = "public"}, ""},
		{{.protocol = PROTOCOL_TCP, .host = "public", .port = 22}, ""},
		{{.protocol = PROTOCOL_TCP, .host = "192.0.0.3", .port = 7}, ""},
		{{.protocol = PROTOCOL_TCP, .host = "198.18.0.1", .port = 7}, ""},
		{{.protocol = PROTOCOL_UDP, .host = "224.0.0.251", .port = 5353}, ""},
		{{.protocol = PROTOCOL_UDP, .host = "255.255.255.255", .port = 67}, ""},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct denial denial = cases[i].denial;
		struct destination destination = to(denial.protocol, denial.host, denial.port);

		denial.reason = DENIAL_NO_RULE;
		assert_string_equal(ledger_rule_for(&denial).text, cases[i].rule);
		assert_true(!*cases[i].rule || verdict_allows(decide(cases[i].rule, &destination)));
	}
}

static void a_connection_that_names_nobody_needs_its_address(void **state)
{
	struct denial denial = {
		.protocol = PROTOCOL_TCP, .reason = DENIAL_NO_NAME, .host = "a.test", .port = 443};
	struct destination destination = to(PROTOCOL_TCP, "a.test", 443);

	(void)state;
	assert_string_equal(ledger_rule_for(&denial).text, "");
	memcpy(denial.address, (uint8_t[]){11, 2, 3, 4}, sizeof(denial.address));
	assert_string_equal(ledger_rule_for(&denial).text, PUBLIC ":443");
	assert_int_equal(decide(PUBLIC ":443", &destination), VERDICT_BY_ADDRESS);
}

static void a_closed_address_names_a_rule_only_if_that_is_lacking_too(void **state)
{
	struct denial denial = {
		.protocol = PROTOCOL_DNS, .reason = DENIAL_CLOSED_ADDRESS, .host = "a.test"};

	(void)state;
	assert_string_equal(ledger_rule_for(&denial).text, "");
	denial.needs_rule_too = true;
	assert_string_equal(ledger_rule_for(&denial).text, "a.test");
}

static void only_its_own_address_opens_dom0(void **state)
{
	static const char *const rules[] = {"public",	    "0.0.0.0/0",   "192.0.0.0/24",
					    "192.0.0.0/31", "192.0.0.1:8", "192.0.0.1:7/udp",
					    "127.0.0.1"};
	struct destination dom0 = to(PROTOCOL_TCP, "192.0.0.1", 7);

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
		assert_int_equal(decide(rules[i], &dom0), VERDICT_NO_RULE);
}

static void any_rule_for_a_host_allows_a_ping_and_no_other_does(void **state)
{
	struct destination named = to(PROTOCOL_ICMP, "a.test", 0);
	struct destination closed = to(PROTOCOL_ICMP, "10.0.0.1", 0);

	(void)state;
	assert_true(verdict_allows(decide("a.test:22", &named)));
	assert_true(verdict_allows(decide("10.0.0.0/8:53/udp", &closed)));
	assert_false(verdict_allows(decide("b.test", &named)));
	assert_false(verdict_allows(decide("public", &closed)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_denial_names_a_rule_that_works_or_none),
		cmocka_unit_test(a_connection_that_names_nobody_needs_its_address),
		cmocka_unit_test(a_closed_address_names_a_rule_only_if_that_is_lacking_too),
		cmocka_unit_test(only_its_own_address_opens_dom0),
		cmocka_unit_test(any_rule_for_a_host_allows_a_ping_and_no_other_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
