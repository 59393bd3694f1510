/* Rules, and the function that decides. The closed ranges are checked here, and never dialled. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "gateway/broker/policy.h"

#define PUBLIC "93.184.215.14"
#define NOW_MS 1000

static struct gateway_settings settings;

static int forget(void **state)
{
	(void)state;
	memset(&settings, 0, sizeof(settings));
	return 0;
}

static void allow(const char *text)
{
	struct error error;

	if (rule_parse(text, &settings.rules.each[settings.rules.count++], &error))
		fail_msg("%s", error.message);
}

static struct prefix range(const char *text)
{
	struct prefix prefix;
	struct error error;

	assert_int_equal(prefix_parse(text, &prefix, &error), 0);
	return prefix;
}

static struct destination to(enum protocol protocol, const char *name, const char *address,
			     uint16_t port)
{
	struct destination destination = {
		.protocol = protocol, .port = port, .has_address = address};

	memcpy(destination.name, name, strlen(name) + 1);
	if (address)
		destination.address = range(address).address;
	return destination;
}

static enum verdict decide(struct destination destination)
{
	return policy_decide(&settings, &destination, NOW_MS);
}

#define TCP(name, address, port) decide(to(PROTOCOL_TCP, name, address, port))
#define LOOK_UP(name) decide(to(PROTOCOL_DNS, name, NULL, 0))

static void each_spelling_has_one_form(void **state)
{
	static const char *const forms[][2] = {
		{"Example.COM.", "example.com"},
		{"*.a.test:8080/tcp", "*.a.test:8080"},
		{"10.1.0.0/16:53/udp", "10.1.0.0/16:53/udp"},
		{"10.1.2.3/32", "10.1.2.3"},
		{"public:443", "public:443"},
		{"db/udp", "db/udp"},
		{"GET  HTTPS://A.test:443/%61/%2f*", "GET https://a.test/a/%2F*"},
		{"* https://*.a.test:8443/", "* https://*.a.test:8443/"},
	};
	struct error error;
	struct rule rule;

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
		assert_int_equal(rule_parse(forms[i][0], &rule, &error), 0);
		assert_string_equal(rule_format(&rule).text, forms[i][1]);
	}
}

static void malformed_rules_are_refused_and_allow_nothing(void **state)
{
	static const char *const bad[] = {
		"",
		"*",
		"*.",
		"*.*.test",
		"a*.test",
		"a..test",
		".test",
		"a.test..",
		"a.test:",
		"a.test:0",
		"a.test:65536",
		"a.test:+80",
		"a.test/sctp",
		"a.test/udp/udp",
		" a.test",
		"a.test,b.test",
		"10.0.0.1/8",
		"10.0.0.0/33",
		"10.0.0.0/",
		"1.2.3",
		"0x7f000001",
		"010.0.0.1",
		"::/0",
		"PUBLIC",
		"GET http://a.test/*",
		"get https://a.test/*",
		"GET https://a.test",
		"GET https://a.test/a?b",
		"GET https://a.test/a/../b",
		"GET https://a.test/a b",
		"GET https://u@a.test/",
		"GET https://10.0.0.1/",
		"GET https://public/",
		"https://a.test",
		":80",
		"/udp",
		"b\xc3\xbc.test",
	};
	struct error error;

	(void)state;
	settings.rules.count = 1;
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
		if (!rule_parse(bad[i], settings.rules.each, &error))
			fail_msg("'%s' was accepted", bad[i]);
		assert_int_equal(TCP("a.test", PUBLIC, 80), VERDICT_NO_RULE);
	}
	rule_parse("a.test:http", settings.rules.each, &error);
	assert_string_equal(error.message,
			    "rule 'a.test:http', column 8: 'http' is not a port from 1 to 65535");
}

static void names_match_whole_labels_ports_and_protocols(void **state)
{
	(void)state;
	allow("a.test");
	allow("*.b.test:22");
	assert_true(LOOK_UP("a.test") == VERDICT_BY_NAME &&
		    LOOK_UP("x.y.b.test") == VERDICT_BY_NAME);
	assert_false(LOOK_UP("x.a.test") || LOOK_UP("b.test") || LOOK_UP("xb.test") ||
		     LOOK_UP("a.test.evil"));
	assert_true(TCP("a.test", PUBLIC, 80) && TCP("a.test", PUBLIC, 443) &&
		    TCP("x.b.test", PUBLIC, 22));
	assert_false(TCP("a.test", PUBLIC, 22) || TCP("x.b.test", PUBLIC, 443) ||
		     TCP("", PUBLIC, 443));
	assert_int_equal(decide(to(PROTOCOL_UDP, "a.test", PUBLIC, 443)), VERDICT_NO_RULE);
}

static void a_rule_ends_at_its_expiry(void **state)
{
	(void)state;
	allow("a.test");
	settings.rules.each[0].expires_ms = NOW_MS + 1;
	assert_int_equal(LOOK_UP("a.test"), VERDICT_BY_NAME);
	settings.rules.each[0].expires_ms = NOW_MS;
	assert_int_equal(LOOK_UP("a.test"), VERDICT_NO_RULE);
}

static const char *const closed[] = {
	"0.0.0.0",	    "10.255.255.255", "100.100.100.200", "127.0.0.1",	 "169.254.169.254",
	"168.63.129.16",    "172.31.0.1",     "192.0.0.192",	 "192.168.0.1",	 "198.19.0.1",
	"198.51.100.2",	    "224.0.0.1",      "255.255.255.255", "::",		 "::1",
	"::ffff:127.0.0.1", "::127.0.0.1",    "64:ff9b::a00:1",	 "2002:a00:1::", "2001::1",
	"fd00:ec2::254",    "fe80::1",	      "ff02::1",
};
static const char *const open[] = {
	"9.255.255.255", "11.0.0.0",	    "100.128.0.0",  "172.15.255.255",
	"172.32.0.0",	 "223.255.255.255", "2606:4700::1",
};

static void closed_ranges_stay_closed_to_broad_rules_and_to_names(void **state)
{
	(void)state;
	allow("a.test");
	allow("public");
	allow("0.0.0.0/0");
	settings.site.internal[settings.site.internal_count++] = range("::/0");
	for (size_t i = 0; i < ARRAY_LENGTH(closed); i++) {
		assert_int_equal(TCP("a.test", closed[i], 80), VERDICT_CLOSED_ADDRESS);
		assert_int_equal(TCP("", closed[i], 80), VERDICT_NO_RULE);
		assert_int_equal(decide(to(PROTOCOL_DNS, "a.test", closed[i], 0)),
				 VERDICT_CLOSED_ADDRESS);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(open); i++)
		assert_int_equal(TCP("", open[i], 25), VERDICT_BY_ADDRESS);
}

static void naming_a_range_opens_it_but_not_dom0(void **state)
{
	struct destination dom0 = to(PROTOCOL_TCP, "a.test", "10.1.0.1", 80);

	(void)state;
	dom0.is_dom0 = true;
	allow("a.test");
	allow("10.0.0.0/8:80");
	settings.site.internal[settings.site.internal_count++] = range("192.168.1.0/24");
	assert_int_equal(TCP("", "10.1.0.1", 80), VERDICT_BY_ADDRESS);
	assert_int_equal(TCP("a.test", "192.168.1.9", 80), VERDICT_BY_NAME);
	assert_int_equal(TCP("", "192.168.1.9", 80), VERDICT_NO_RULE);
	assert_int_equal(TCP("a.test", "192.168.2.9", 80), VERDICT_CLOSED_ADDRESS);
	assert_int_equal(decide(to(PROTOCOL_DNS, "a.test", "10.1.0.1", 0)), VERDICT_CLOSED_ADDRESS);
	assert_int_equal(decide(dom0), VERDICT_CLOSED_ADDRESS);
	allow("10.1.0.1");
	assert_int_equal(decide(dom0), VERDICT_BY_ADDRESS);
}

#define PICK(array) (array)[(size_t)random() % ARRAY_LENGTH(array)]

static bool allows_request(const char *method, const char *path)
{
	struct destination destination = to(PROTOCOL_TCP, "a.test", PUBLIC, 443);

	return policy_allows_request(&settings, &destination, method, path, NOW_MS);
}

static void a_secret_opens_its_host_unless_a_first_rule_scopes_it(void **state)
{
	struct grant *grant = &settings.grants.each[settings.grants.count++];
	struct error error;

	(void)state;
	assert_int_equal(grant_add_host(grant, "a.test", NULL, &error), 0);
	assert_false(allows_request("GET", "/"));
	settings.ca.certificate[0] = '-';
	assert_true(allows_request("DELETE", "/"));
	assert_int_equal(decide(to(PROTOCOL_TCP, "a.test", PUBLIC, 80)), VERDICT_NO_RULE);
	assert_int_equal(decide(to(PROTOCOL_TCP, "a.test", "10.0.0.1", 443)),
			 VERDICT_CLOSED_ADDRESS);

	allow("GET https://a.test/open/*");
	grant->host_count = 0;
	assert_int_equal(grant_add_host(grant, "a.test", &settings.rules, &error), 0);
	assert_true(allows_request("GET", "/open/file"));
	assert_false(allows_request("PUT", "/open/file"));
	settings.rules.count = 0;
	assert_false(allows_request("GET", "/open/file"));
}

/* No rules allow nothing; a set allows just what its best rule does; nothing here is closed. */
static void properties_hold_for_random_policies(void **state)
{
	static const char *const texts[] = {
		"a.test",     "a.test:22",     "*.test",	"*.a.test:53/udp",
		"public",     "public:80/udp", "0.0.0.0/0:22",	"128.0.0.0/1",
		"11.0.0.0/8", "172.0.0.0/8",   "96.0.0.0/3:80",
	};
	static const char *const names[] = {"", "a.test", "b.a.test", "test", "a.other"};
	static const uint16_t ports[] = {22, 53, 80, 443};
	unsigned int allowed = 0;

	(void)state;
	srandom(7);
	for (int round = 0; round < 20000; round++) {
		bool is_closed = random() % 2;
		struct destination where = to(1 + random() % 3, PICK(names),
					      is_closed ? PICK(closed) : PICK(open), PICK(ports));
		enum verdict best = VERDICT_NO_RULE;
		const char *chosen[4];

		settings.rules.count = 0;
		assert_int_equal(decide(where), VERDICT_NO_RULE);
		for (size_t i = 0; i < ARRAY_LENGTH(chosen); i++) {
			settings.rules.count = 0;
			allow(chosen[i] = PICK(texts));
			best = decide(where) > best ? decide(where) : best;
		}
		for (size_t i = 0; i < ARRAY_LENGTH(chosen); i++)
			allow(chosen[i]);
		assert_int_equal(decide(where), best);
		assert_false(is_closed && verdict_allows(best));
		assert_false(best == VERDICT_BY_NAME && !where.name[0]);
		allowed += verdict_allows(best);
	}
	assert_in_range(allowed, 2000, 9000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(each_spelling_has_one_form, forget),
		cmocka_unit_test_setup(malformed_rules_are_refused_and_allow_nothing, forget),
		cmocka_unit_test_setup(names_match_whole_labels_ports_and_protocols, forget),
		cmocka_unit_test_setup(a_rule_ends_at_its_expiry, forget),
		cmocka_unit_test_setup(closed_ranges_stay_closed_to_broad_rules_and_to_names,
				       forget),
		cmocka_unit_test_setup(naming_a_range_opens_it_but_not_dom0, forget),
		cmocka_unit_test_setup(properties_hold_for_random_policies, forget),
		cmocka_unit_test_setup(a_secret_opens_its_host_unless_a_first_rule_scopes_it,
				       forget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
