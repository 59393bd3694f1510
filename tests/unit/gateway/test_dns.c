/* Which queries go upstream, and what a zone gets of the answers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "gateway/broker/dns_plan.h"
#include "gateway/broker/name_servers.h"

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

/* clang-format off */
#define QUESTION "\1a\4test\0" "\0\x0f\0\1"
#define ASKED "\x12\x34\1\0\0\1\0\0\0\0\0\0" QUESTION
#define EDNS(size) "\0\0\x29" size "\0\0\0\0\0\0"
#define EDNS_QUERY(size) "\x12\x34\1\0\0\1\0\0\0\0\0\1" QUESTION EDNS(size)
#define HEAD(id, flags, answers, authorities, more) \
	id flags "\0\1\0" answers "\0" authorities "\0" more QUESTION
#define THEIRS(answers, authorities, more) HEAD("\x77\x77", "\x85\x80", answers, authorities, more)
#define OURS(answers, authorities) HEAD("\x12\x34", "\x81\x80", answers, authorities, "\0")
#define RECORD(type, length) "\xc0\x0c\0" type "\0\1\0\0\1\0\0" length
#define ADDRESS RECORD("\1", "\4") "\x0a\0\0\1"
#define SERVICE(target) RECORD("\x21", "\x0e") "\0\1\0\1\0\x50" "\1" target "\4test\0"
#define TEN(text) text text text text text text text text text text
#define TEXT RECORD("\x10", "\x65") "\x64" TEN(TEN("t"))
/* clang-format on */

static struct gateway_settings settings;
static struct dns_reply reply;

static void allow_only(const char *text)
{
	struct error error;

	settings.rules.count = 1;
	assert_int_equal(rule_parse(text, settings.rules.each, &error), 0);
}

static struct dns_plan plan(const char *name, uint16_t type)
{
	struct dns_query query = {.type = type};

	memcpy(query.name, name, strlen(name) + 1);
	return dns_plan_make(&settings, &query, 1);
}

static void every_type_of_data_is_asked_for_and_no_other_number(void **state)
{
	unsigned int asked = 0;

	(void)state;
	allow_only("a.test");
	for (unsigned int type = 0; type <= UINT16_MAX; type++) {
		asked += plan("a.test", (uint16_t)type).step == DNS_ASK_FOR_RECORDS;
		assert_int_equal(plan("b.test", (uint16_t)type).step, DNS_DENY);
	}
	assert_in_range(asked, 80, 100);
	assert_int_equal(plan("a.test", ns_t_mx).step, DNS_ASK_FOR_RECORDS);
	assert_int_equal(plan("a.test", ns_t_caa).step, DNS_ASK_FOR_RECORDS);
	assert_int_equal(plan("a.test", ns_t_any).step, DNS_ASK_FOR_ADDRESSES);
	assert_int_equal(plan("a.test", ns_t_aaaa).step, DNS_ANSWER_EMPTY);
	assert_int_equal(plan("a.test", ns_t_axfr).result, DNS_NOT_IMPLEMENTED);
	settings.site.proxy_port = 3128;
	assert_int_equal(plan("a.test", ns_t_mx).step, DNS_ANSWER_EMPTY);
	settings.site.proxy_port = 0;
}

static void a_host_brings_its_well_known_services_and_no_free_text(void **state)
{
	(void)state;
	allow_only("a.test");
	assert_int_equal(plan("_http._tcp.a.test", ns_t_srv).step, DNS_ASK_FOR_RECORDS);
	assert_int_equal(plan("_kerberos._udp.a.test", ns_t_srv).step, DNS_ASK_FOR_RECORDS);
	assert_int_equal(plan("_grpc_config.a.test", ns_t_txt).step, DNS_ASK_FOR_RECORDS);
	assert_int_equal(plan("_443._tcp.a.test", ns_t_tlsa).step, DNS_ASK_FOR_RECORDS);
	assert_int_equal(plan("_444._tcp.a.test", ns_t_tlsa).step, DNS_ANSWER_EMPTY);
	assert_int_equal(plan("_http._tcp.a.test", ns_t_a).step, DNS_ANSWER_EMPTY);
	assert_int_equal(plan("_0443._tcp.a.test", ns_t_tlsa).step, DNS_DENY);
	assert_int_equal(plan("_65979._tcp.a.test", ns_t_tlsa).step, DNS_DENY);
	assert_int_equal(plan("_secret._tcp.a.test", ns_t_srv).step, DNS_DENY);
	assert_int_equal(plan("_dmarc._dmarc.a.test", ns_t_txt).step, DNS_DENY);
	assert_int_equal(plan("_http._tcp.secret.a.test", ns_t_srv).step, DNS_DENY);
	assert_string_equal(plan("_http._tcp.b.test", ns_t_srv).destination.name, "b.test");
	allow_only("_secret._tcp.a.test");
	assert_int_equal(plan("_secret._tcp.a.test", ns_t_srv).step, DNS_ASK_FOR_RECORDS);
}

static void a_reverse_look_up_leaves_only_if_a_rule_says_so(void **state)
{
	(void)state;
	allow_only("a.test");
	assert_int_equal(plan("4.3.2.11.in-addr.arpa", ns_t_ptr).step, DNS_ANSWER_REVERSE);
	assert_int_equal(plan("4.3.2.11.in-addr.arpa", ns_t_ptr).reversed, 0x0b020304);
	assert_int_equal(plan("secret.in-addr.arpa", ns_t_ptr).step, DNS_DENY);
	allow_only("public");
	assert_int_equal(plan("4.3.2.11.in-addr.arpa", ns_t_ptr).step, DNS_ASK_FOR_RECORDS);
	assert_int_equal(plan("4.3.2.10.in-addr.arpa", ns_t_ptr).step, DNS_ANSWER_REVERSE);
	assert_int_equal(plan("d.f.ip6.arpa", ns_t_ptr).step, DNS_ANSWER_REVERSE);
	allow_only("*.10.in-addr.arpa");
	assert_int_equal(plan("4.3.2.10.in-addr.arpa", ns_t_ptr).step, DNS_ASK_FOR_RECORDS);
}

static void copy(const uint8_t *query_bytes, size_t query_length, const uint8_t *message,
		 size_t length, dns_target_judge *judge)
{
	struct dns_query query;

	assert_true(dns_query_parse(query_bytes, query_length, &query));
	dns_reply_begin(&reply, &query, DNS_FOUND);
	dns_reply_copy(&reply, message, length, judge);
}

static void assert_reply(const uint8_t *bytes, size_t length)
{
	assert_int_equal(reply.length, length);
	assert_memory_equal(reply.bytes, bytes, length);
}

static bool is_a_test(const char *name, uint16_t port)
{
	return !strcmp(name, "a.test") && port == 80;
}

/* clang-format off */
static void records_arrive_without_the_addresses_among_them(void **state)
{
	(void)state;
	/* The second name points into the first, which moves once the address is gone. */
	copy(BYTES(ASKED), BYTES(THEIRS("\3", "\1", "\1") ADDRESS
				 RECORD("\x0f", "\7") "\0\5\2mx\xc0\x0c"
				 RECORD("\x0f", "\6") "\0\6\1x\xc0\x36"
				 RECORD("\2", "\2") "\xc0\x0c" ADDRESS), NULL);
	assert_reply(BYTES(OURS("\2", "\0") RECORD("\x0f", "\7") "\0\5\2mx\xc0\x0c"
			   RECORD("\x0f", "\6") "\0\6\1x\xc0\x26"));

	copy(BYTES(ASKED), BYTES(THEIRS("\1", "\0", "\0") RECORD("\x41", "\x18") "\0\1\0"
				 "\0\1\0\3\2h2" "\0\4\0\4\x0a\0\0\1" "\0\5\0\2zz"), NULL);
	assert_reply(BYTES(OURS("\1", "\0") RECORD("\x41", "\x0a") "\0\1\0" "\0\1\0\3\2h2"));

	copy(BYTES(ASKED), BYTES(THEIRS("\2", "\0", "\0") SERVICE("b") SERVICE("a")), is_a_test);
	assert_reply(BYTES(OURS("\1", "\0") SERVICE("a")));
}

static void an_answer_is_cut_to_the_askers_room_and_a_damaged_one_fails(void **state)
{
	(void)state;
	copy(BYTES(ASKED), BYTES(THEIRS("\x0a", "\0", "\0") TEN(TEXT)), NULL);
	assert_reply(BYTES(HEAD("\x12\x34", "\x83\x80", "\0", "\0", "\0")));
	copy(BYTES(EDNS_QUERY("\4\xd0")), BYTES(THEIRS("\x0a", "\0", "\0") TEN(TEXT)), NULL);
	assert_reply(BYTES(HEAD("\x12\x34", "\x81\x80", "\x0a", "\0", "\1") TEN(TEXT) EDNS("\x10\0")));
	copy(BYTES(ASKED), BYTES(THEIRS("\2", "\0", "\0") TEXT RECORD("\5", "\2") "\xc0\xff"), NULL);
	assert_reply(BYTES(HEAD("\x12\x34", "\x81\x82", "\0", "\0", "\0")));
}
/* clang-format on */

static void name_servers_are_read_as_resolv_conf_has_them(void **state)
{
	struct name_servers servers = name_servers_parse(
		"# nameserver 10.0.0.9\nsearch corp\nnameserver\t10.0.0.1 # ours\r\n"
		"nameserver10.0.0.8\nnameserver\nnameserver what\nnameserver fd00::1");

	(void)state;
	assert_int_equal(servers.count, 2);
	assert_string_equal(address_format(&servers.each[0]).text, "10.0.0.1");
	assert_string_equal(address_format(&servers.each[1]).text, "fd00::1");
	servers = name_servers_parse("");
	assert_string_equal(address_format(&servers.each[0]).text, "127.0.0.1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_type_of_data_is_asked_for_and_no_other_number),
		cmocka_unit_test(a_host_brings_its_well_known_services_and_no_free_text),
		cmocka_unit_test(a_reverse_look_up_leaves_only_if_a_rule_says_so),
		cmocka_unit_test(records_arrive_without_the_addresses_among_them),
		cmocka_unit_test(an_answer_is_cut_to_the_askers_room_and_a_damaged_one_fails),
		cmocka_unit_test(name_servers_are_read_as_resolv_conf_has_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
