/* Frames, DNS queries and greetings: all that the gateway reads of what a zone sends. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/scope.h"
#include "gateway/broker/client_hello.h"
#include "gateway/broker/dns_message.h"
#include "gateway/broker/greeting.h"
#include "stack/frame.h"

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

/* clang-format off */
#define ASKED(name) "\x12\x34\x01\0\0\1\0\0\0\0\0\0" name "\0\0\1\0\1"
#define SYN "\0\0\0\0\0\0\0\0\0\0\0\0\x08\0" \
	"\x45\0\0\x28\0\0\x40\0\x40\x06\0\0\xc0\0\0\x02\xc6\x33\x64\x02" \
	"\x80\0\x01\xbb\0\0\0\x09\0\0\0\0\x50\x02\0\0\0\0\0\0"
#define HELLO_START "\3\3" "0123456789abcdef0123456789abcdef" "\0" "\0\2\x13\1" "\1\0"
#define SERVER_NAME(name) "\0\0\0\x0b\0\x09\0\0\6" name
#define HELLO(name) "\x16\3\1\0\x3e" "\1\0\0\x3a" HELLO_START "\0\x0f" SERVER_NAME(name)
#define GET(host) "GET / HTTP/1.1\r\nHost: " host "\r\n\r\n"
#define UPGRADE "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
/* clang-format on */

static void a_syn_is_read_and_a_damaged_frame_dropped(void **state)
{
	static const struct {
		size_t offset;
		uint8_t value;
		enum frame_kind kind;
	} changes[] = {
		{47, 0x12, FRAME_SEGMENT},   {47, 0x2b, FRAME_MALFORMED},
		{46, 0x40, FRAME_MALFORMED}, {46, 0x60, FRAME_MALFORMED},
		{14, 0x44, FRAME_MALFORMED}, {14, 0x4f, FRAME_MALFORMED},
		{17, 0x29, FRAME_MALFORMED}, {20, 0x20, FRAME_MALFORMED},
		{29, 0x03, FRAME_MALFORMED}, {23, 17, FRAME_MALFORMED},
		{23, 1, FRAME_IGNORED},	     {12, 0x86, FRAME_IGNORED},
	};
	struct frame frame = frame_classify(BYTES(SYN));

	(void)state;
	assert_int_equal(frame.kind, FRAME_SEGMENT);
	assert_int_equal(frame.segment.sequence, 9);
	assert_memory_equal(&frame.tuple, (&(struct tuple){0xc6336402, 443, 32768, 0}),
			    sizeof(frame.tuple));
	for (size_t i = 0; i < ARRAY_LENGTH(changes); i++) {
		char changed[] = SYN;

		changed[changes[i].offset] = (char)changes[i].value;
		assert_int_equal(frame_classify(BYTES(changed)).kind, changes[i].kind);
	}
}

static void only_a_plain_host_name_comes_out_of_a_query(void **state)
{
	struct dns_query query;

	(void)state;
	assert_true(dns_query_parse(BYTES(ASKED("\6a.test")), &query) && !query.name[0]);
	assert_true(dns_query_parse(BYTES(ASKED("\1a\6test\0x")), &query) && !query.name[0]);
	assert_false(dns_query_parse(BYTES(ASKED("\xc0\x0c")), &query));
	assert_false(dns_query_parse(BYTES(ASKED("\x3ftest")), &query));
	assert_true(dns_query_parse(BYTES(ASKED("\1A\4test") "smuggled"), &query) &&
		    query.type == ns_t_a);
	assert_string_equal(query.name, "a.test");

	static const char reply[] = "\x12\x34\x81\x80\0\1\0\1\0\0\0\0\1A\4test\0\0\1\0\1"
				    "\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4\1\2\3\4";

	static struct dns_reply made;

	dns_reply_begin(&made, &query, DNS_FOUND);
	dns_reply_add_address(&made, 0x01020304);
	assert_int_equal(made.length, sizeof(reply) - 1);
	assert_memory_equal(made.bytes, reply, made.length);
}

static bool is_allowed(void *owner, const char *name)
{
	(void)owner;
	return !strcmp(name, "a.test");
}

static struct greeting greeting;
static size_t passed;

/* Feeds the bytes from the last that passed, so many at a time. Returns 0 or the error. */
static ssize_t feed(const uint8_t *bytes, size_t length, size_t step)
{
	for (size_t end = passed; end < length;) {
		ssize_t result;

		end = end + step < length ? end + step : length;
		while ((result = greeting_filter(&greeting, (const char *)bytes + passed,
						 end - passed)) > 0)
			passed += (size_t)result;
		if (result < 0)
			return result;
	}
	return 0;
}

static void begin(uint16_t port)
{
	greeting_clear(&greeting);
	greeting = (struct greeting){.port = port, .accepts_name = is_allowed};
	passed = 0;
}

/* However the bytes are cut up. */
static void expect(uint16_t port, const uint8_t *bytes, size_t length, ssize_t result,
		   size_t wanted)
{
	for (size_t step = 1; step <= length; step++) {
		begin(port);
		assert_int_equal(feed(bytes, length, step), result);
		assert_int_equal(passed, wanted);
	}
}

#define PASSES(port, text) expect(port, BYTES(text), 0, sizeof(text) - 1)
#define STOPS(port, good, bad, result) expect(port, BYTES(good bad), result, sizeof(good) - 1)

static void tls_must_name_the_host_once(void **state)
{
	(void)state;
	PASSES(443, HELLO("A.test") "\x17 and then anything");
	PASSES(443, "\x16\3\1\0\2\1\0"
		    "\x16\3\1\0\x3c\0\x3a" HELLO_START "\0\x0f" SERVER_NAME("a.test"));
	STOPS(443, "", HELLO("b.test"), GREETING_WRONG_NAME);
	STOPS(443, "", "\x16\3\1\0\x2d\1\0\0\x29" HELLO_START, GREETING_WRONG_NAME);
	STOPS(443, "", HELLO("a.te\0t"), GREETING_MALFORMED);
	STOPS(443, "",
	      "\x16\3\1\0\x4d\1\0\0\x49" HELLO_START "\0\x1e" SERVER_NAME("b.test")
		      SERVER_NAME("a.test"),
	      GREETING_MALFORMED);
}

static void every_http_request_must_name_the_host(void **state)
{
	(void)state;
	PASSES(80, GET("a.test") GET("A.TEST.:80"));
	PASSES(80, "PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 32\r\n\r\n" GET("b.test"));
	STOPS(80, GET("a.test"), GET("b.test"), GREETING_WRONG_NAME);
	STOPS(80, "", GET("a.test.."), GREETING_WRONG_NAME);
	STOPS(80, "", GET("a.test\r\nhost: b.test"), GREETING_WRONG_NAME);
	STOPS(80, "", GET("a.test\r\nHost : b.test"), GREETING_MALFORMED);
	STOPS(80, "", "GET / HTTP/1.0\r\n\r\n", GREETING_WRONG_NAME);
	STOPS(80, "", "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", GREETING_WRONG_NAME);
	STOPS(80, "", "CONNECT b.test:80 HTTP/1.1\r\nHost: a.test\r\n\r\n", GREETING_MALFORMED);
	STOPS(80, "", GET("a.test\r\nContent-Length: 1\r\nTransfer-Encoding: chunked"),
	      GREETING_MALFORMED);
}

static void other_protocols_pass_but_not_on_the_webs_ports(void **state)
{
	(void)state;
	PASSES(22, "SSH-2.0-OpenSSH\r\n");
	PASSES(5432, "\0\0\0\x08");
	STOPS(443, "", "SSH-2.0-OpenSSH\r\n", GREETING_MALFORMED);
}

static void an_upgrade_opens_the_connection_only_if_the_server_agrees(void **state)
{
	(void)state;
	for (int agrees = 0; agrees < 2; agrees++) {
		begin(80);
		assert_int_equal(feed(BYTES(UPGRADE GET("b.test")), 1000), 0);
		assert_int_equal(passed, strlen(UPGRADE));
		greeting_hear(&greeting, agrees ? "HTTP/1.1 101 Yes" : "HTTP/1.1 200 OK ", 16);
		assert_int_equal(feed(BYTES(UPGRADE GET("b.test")), 1000),
				 agrees ? 0 : GREETING_WRONG_NAME);
	}
}

/* Each copy is exactly as long as it claims, so the sanitizer sees any read past its end. */
static void damaged_input_is_never_read_out_of_bounds(void **state)
{
	static const struct {
		const uint8_t *bytes;
		size_t length;
	} samples[] = {{BYTES(SYN)},
		       {BYTES(ASKED("\1a\4test"))},
		       {BYTES(HELLO("a.test"))},
		       {BYTES(GET("a.test"))}};
	unsigned int refusals = 0;
	struct dns_query query;

	(void)state;
	srandom(7);
	for (size_t round = 0; round < 40000; round++) {
		size_t which = round % ARRAY_LENGTH(samples);
		size_t length = samples[which].length -
				(random() % 4 ? 0 : (size_t)random() % samples[which].length);
		scoped_memory uint8_t *bytes = memcpy(malloc(length), samples[which].bytes, length);

		bytes[(size_t)random() % length] = (uint8_t)random();
		frame_classify(bytes, length);
		dns_query_parse(bytes, length, &query);
		begin(443);
		refusals += feed(bytes, length, length) < 0;
	}
	assert_in_range(refusals, 20000, 39000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_syn_is_read_and_a_damaged_frame_dropped),
		cmocka_unit_test(only_a_plain_host_name_comes_out_of_a_query),
		cmocka_unit_test(tls_must_name_the_host_once),
		cmocka_unit_test(every_http_request_must_name_the_host),
		cmocka_unit_test(other_protocols_pass_but_not_on_the_webs_ports),
		cmocka_unit_test(an_upgrade_opens_the_connection_only_if_the_server_agrees),
		cmocka_unit_test(damaged_input_is_never_read_out_of_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
