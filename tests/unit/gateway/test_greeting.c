/* What passes on a connection that a name allowed, beyond HTTP/1 and TLS on their own ports. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/greeting.h"

#define BYTES(text) (text), sizeof(text) - 1

/* clang-format off */
#define HELLO_START "\3\3" "0123456789abcdef0123456789abcdef" "\0" "\0\2\x13\1" "\1\0"
#define HELLO_BODY(name) "\0\x3e" "\1\0\0\x3a" HELLO_START "\0\x0f" "\0\0\0\x0b\0\x09\0\0\6" name
#define HELLO(name) "\x16\3\1" HELLO_BODY(name)
#define NAMELESS_HELLO "\x16\3\1\0\x2d\1\0\0\x29" HELLO_START
#define SSL_REQUEST "\0\0\0\x08\x04\xd2\x16\x2f"
#define GSSENC_REQUEST "\0\0\0\x08\x04\xd2\x16\x30"
#define GET(host) "GET / HTTP/1.1\r\nHost: " host "\r\n\r\n"
#define OFFER(protocols) \
	"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: " protocols "\r\n\r\n"

#define FRAME(length, type, flags, stream) "\0\0" length type flags "\0\0\0" stream
#define START "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" FRAME("\0", "\4", "\0", "\0")
/* In HPACK: GET, http and /. The :authority goes into the table. */
#define LINE "\x82\x86\x84"
#define AUTHORITY(name) "\x41\6" name
#define REQUEST(stream, name) FRAME("\x0b", "\1", "\4", stream) LINE AUTHORITY(name)
/* clang-format on */

static struct greeting pattern;
static const char *opened_name;

static bool is_allowed(void *owner, const char *name)
{
	(void)owner;
	return !strcmp(name, "a.test");
}

static bool is_opened(void *owner, const char *name)
{
	(void)owner;
	return opened_name && !strcmp(name, opened_name);
}

static void on_port(uint16_t port)
{
	pattern = (struct greeting){
		.port = port, .accepts_name = is_allowed, .opens_name = is_opened};
	opened_name = NULL;
}

/* The server agrees to every upgrade. Returns 0 or the error. */
static ssize_t feed(const char *bytes, size_t length, size_t step, size_t *passed)
{
	struct greeting greeting = pattern;
	ssize_t result = 0;

	*passed = 0;
	for (size_t end = 0; end < length && !result;) {
		end = MIN(end + step, length);
		while ((result = greeting_filter(&greeting, bytes + *passed, end - *passed)) > 0) {
			*passed += (size_t)result;
			greeting_hear(&greeting, BYTES("HTTP/1.1 101 Yes"));
		}
	}
	greeting_clear(&greeting);
	return result;
}

/* However the bytes are cut up. */
static void expect(const char *bytes, size_t length, ssize_t result, size_t most)
{
	for (size_t step = 1, passed; step <= length; step++) {
		assert_int_equal(feed(bytes, length, step, &passed), result);
		assert_in_range(passed, result ? 0 : length, most);
	}
}

#define PASSES(text) expect(BYTES(text), 0, sizeof(text) - 1)
#define STOPS(harmless, rest, result) expect(BYTES(harmless rest), result, sizeof(harmless) - 1)

static void a_greeting_passes_however_little_it_says(void **state)
{
	(void)state;
	on_port(2181);
	PASSES("ruok");
	PASSES("G");
	PASSES("\r\n");
	PASSES("\x16");
	PASSES("\x16\3");
	PASSES("\0");
	PASSES("\x16\0\0\0\0 has a length of 22");
	PASSES("get cache/http/1");
	PASSES("GET /key\r\nGET /other\r\n");
	PASSES("*1\r\n$4\r\nPING\r\n" GET("b.test"));
	PASSES("OPTIONS rtsp://b.test/ RTSP/1.0\r\n");
	PASSES("SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n");
}

static void a_slow_or_odd_start_does_not_dodge_the_host(void **state)
{
	(void)state;
	on_port(8080);
	PASSES("\r\n" GET("a.test") GET("a.test"));
	STOPS("GET / HTTP", "/1.1\r\nHost: b.test\r\n\r\n", GREETING_WRONG_NAME);
	STOPS(GET("a.test"), GET("b.test"), GREETING_WRONG_NAME);
	STOPS("GET http:/", "/b.test/\r\n\r\n", GREETING_WRONG_NAME);
	STOPS("GET /\r\nHost", ": b.test\r\n\r\n", GREETING_WRONG_NAME);
	STOPS(" GET / HTTP", "/1.1\r\nHost: b.test\r\n\r\n", GREETING_MALFORMED);
	STOPS("_X / HTTP", "/1.1\r\nHost: b.test\r\n\r\n", GREETING_MALFORMED);
	STOPS("GET /\1 HTTP", "/1.1\r\nHost: b.test\r\n\r\n", GREETING_MALFORMED);
	STOPS("GET\t/\thttp", "/1.1\r\nHost: b.test\r\n\r\n", GREETING_MALFORMED);
}

static void a_long_first_line_passes_unless_it_turns_into_a_request(void **state)
{
	scoped_memory char *line =
		memory_printf("GET /%0*d HTTP/1.1\r\nHost: a.test\r\n\r\n", 300000, 0);
	size_t passed;

	(void)state;
	on_port(8080);
	assert_int_equal(feed(line, 300000, 1000, &passed), 0);
	assert_int_equal(passed, 300000);
	assert_int_equal(feed(line, strlen(line), 1000, &passed), GREETING_MALFORMED);
}

static void a_slow_or_odd_start_does_not_dodge_the_sni(void **state)
{
	(void)state;
	on_port(8443);
	PASSES(HELLO("a.test") "anything");
	STOPS("\x16\3\1\0\x3e", "\1\0\0\x3a" HELLO_START "\0\x0f\0\0\0\x0b\0\x09\0\0\6b.test",
	      GREETING_WRONG_NAME);
	expect(BYTES("\x16\0\0" HELLO_BODY("b.test")), GREETING_WRONG_NAME, 5);
	STOPS("\x16\3\1\0\0", HELLO("b.test"), GREETING_MALFORMED);
	STOPS("\x15\3\1\0\2", "\1\x5a" HELLO("b.test"), GREETING_MALFORMED);
}

static void tls_after_postgresqls_request_is_judged(void **state)
{
	(void)state;
	on_port(5432);
	PASSES(SSL_REQUEST);
	PASSES(GSSENC_REQUEST SSL_REQUEST HELLO("a.test") "anything");
	PASSES(SSL_REQUEST NAMELESS_HELLO);
	PASSES(SSL_REQUEST "\0\0\0\x0f\0\3\0\0user\0a\0");
	expect(BYTES(GSSENC_REQUEST SSL_REQUEST HELLO("b.test")), GREETING_WRONG_NAME, 21);
}

static void tls_without_a_name_passes_only_where_anything_would(void **state)
{
	(void)state;
	on_port(6380);
	PASSES(NAMELESS_HELLO "anything");
	pattern.may_be_opened = true;
	STOPS("", NAMELESS_HELLO, GREETING_WRONG_NAME);
	on_port(443);
	STOPS("", NAMELESS_HELLO, GREETING_WRONG_NAME);
	on_port(6380);
	pattern.expects = GREETING_ONLY_WEB;
	STOPS("", NAMELESS_HELLO, GREETING_WRONG_NAME);
}

static void tls_that_is_to_be_opened_never_passes(void **state)
{
	(void)state;
	on_port(8443);
	pattern.may_be_opened = true;
	opened_name = "a.test";
	STOPS("", HELLO("a.test"), GREETING_TO_OPEN);
	expect(BYTES(SSL_REQUEST HELLO("a.test")), GREETING_MALFORMED, 13);
}

static void every_http2_request_must_name_the_host(void **state)
{
	(void)state;
	for (int port = 80; port <= 8080; port += 8000) {
		on_port((uint16_t)port);
		/* clang-format off */
		PASSES(START REQUEST("\1", "A.test") FRAME("\2", "\0", "\0", "\1") "hi"
		       FRAME("\5", "\1", "\5", "\1") "\0\1x\1y"
		       FRAME("\4", "\1", "\5", "\3") LINE "\xbe");
		PASSES(START FRAME("\x0b", "\1", "\x28", "\1") "\2" "\0\0\0\0\1" LINE "\0\0"
		       FRAME("\x08", "\x09", "\4", "\1") AUTHORITY("a.test"));
		STOPS(START REQUEST("\1", "a.test"), REQUEST("\3", "b.test"), GREETING_WRONG_NAME);
		STOPS(START, FRAME("\3", "\1", "\5", "\1") LINE, GREETING_WRONG_NAME);
		STOPS(START, FRAME("\x0b", "\1", "\0", "\1") LINE AUTHORITY("a.test")
		      FRAME("\x09", "\x09", "\4", "\1") "\x0f\x17\6b.test", GREETING_WRONG_NAME);
		/* clang-format on */
	}
}

static void http2_that_could_be_read_otherwise_is_refused(void **state)
{
	(void)state;
	on_port(80);
	/* clang-format off */
	STOPS(START, FRAME("\x11", "\1", "\4", "\1") "\2\7CONNECT" AUTHORITY("a.test"),
	      GREETING_MALFORMED);
	STOPS(START, FRAME("\x1a", "\1", "\4", "\1") "\x82\x86\4\x0ehttp://b.test/"
	      AUTHORITY("a.test"), GREETING_MALFORMED);
	STOPS(START, FRAME("\x1d", "\1", "\4", "\1") LINE AUTHORITY("a.test")
	      "\0\1x\x0e\r\nHost: b.test", GREETING_MALFORMED);
	STOPS(START, FRAME("\3", "\1", "\0", "\1") LINE REQUEST("\3", "a.test"),
	      GREETING_MALFORMED);
	STOPS(START, FRAME("\0", "\x09", "\4", "\1"), GREETING_MALFORMED);
	STOPS(START, FRAME("\1", "\1", "\x0c", "\1") "\1", GREETING_MALFORMED);
	/* clang-format on */
}

static void an_offer_of_http2_opens_nothing_whatever_the_server_says(void **state)
{
	(void)state;
	on_port(80);
	PASSES(OFFER("h2c") START REQUEST("\3", "a.test"));
	/* Java's HttpClient repeats its offer on a connection that it keeps. */
	PASSES(OFFER("h2c") OFFER("h2c") GET("a.test"));
	STOPS(OFFER("h2c") START, REQUEST("\3", "b.test"), GREETING_WRONG_NAME);
	STOPS(OFFER("websocket, H2C") START, REQUEST("\3", "b.test"), GREETING_WRONG_NAME);
	STOPS(OFFER("h2c"), GET("b.test"), GREETING_WRONG_NAME);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_greeting_passes_however_little_it_says),
		cmocka_unit_test(a_slow_or_odd_start_does_not_dodge_the_host),
		cmocka_unit_test(a_long_first_line_passes_unless_it_turns_into_a_request),
		cmocka_unit_test(a_slow_or_odd_start_does_not_dodge_the_sni),
		cmocka_unit_test(tls_after_postgresqls_request_is_judged),
		cmocka_unit_test(tls_without_a_name_passes_only_where_anything_would),
		cmocka_unit_test(tls_that_is_to_be_opened_never_passes),
		cmocka_unit_test(every_http2_request_must_name_the_host),
		cmocka_unit_test(http2_that_could_be_read_otherwise_is_refused),
		cmocka_unit_test(an_offer_of_http2_opens_nothing_whatever_the_server_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
