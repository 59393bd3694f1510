/* What HTTP/1 messages and URLs mean, which must not depend on the library that is linked. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/http_scanner.h"
#include "protocol/http_status.h"
#include "protocol/http_url.h"

#define PUT "PUT / HTTP/1.1\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define MALFORMED "malformed"

static void describe_part(FILE *out, struct http_scanner *scanner, enum http_part part)
{
	if (part == HTTP_PART_FIRST_LINE && scanner->is_answer)
		(void)fprintf(out, "%u %s|", scanner->status, scanner->value);
	else if (part == HTTP_PART_FIRST_LINE)
		(void)fprintf(out, "%s %s|", scanner->method, scanner->value);
	else if (part == HTTP_PART_FIELD)
		(void)fprintf(out, "%s=%s|", scanner->name, scanner->value);
	else if (part == HTTP_PART_END_OF_HEAD)
		(void)fprintf(out, "%s%s|", scanner->is_upgrade ? "upgrade" : "",
			      scanner->keeps_alive ? "" : "last");
}

/* The parts, and after a $ what follows the message. The connection ends after the text. */
static char *describe(const char *text, bool is_answer, size_t step)
{
	struct http_scanner scanner = {.is_answer = is_answer};
	enum http_part part = HTTP_PART_NONE;
	char *parts;
	size_t length, taken;
	FILE *out = open_memstream(&parts, &length);

	for (size_t left = strlen(text); !scanner.is_complete && part != HTTP_PART_MALFORMED;
	     text += taken, left -= taken) {
		part = http_scan(&scanner, text, MIN(left, step), &taken);
		scanner.lacks_body = scanner.status == HTTP_STATUS_NOT_MODIFIED;
		describe_part(out, &scanner, part);
		if (part == HTTP_PART_BODY)
			(void)fwrite(text, 1, taken, out);
	}
	(void)fprintf(out, "$%s", text);
	(void)fclose(out);
	http_scanner_clear(&scanner);
	if (part != HTTP_PART_MALFORMED)
		return parts;
	free(parts);
	return memory_printf(MALFORMED);
}

/* However the bytes are cut up. */
static void expect(const char *text, bool is_answer, const char *wanted)
{
	static const size_t steps[] = {1, 2, 3, 7, SIZE_MAX};

	for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
		scoped_memory char *parts = describe(text, is_answer, steps[i]);

		if (strcmp(parts, wanted) != 0)
			fail_msg("%.200s\ngave %.200s", text, parts);
	}
}

static void a_request_is_split_and_ends_where_it_says(void **state)
{
	(void)state;
	expect("\r\nGET  /a?b HTTP/1.1\r\nA:\t1 2\r\nB:\r\n\r\nnext", false,
	       "GET /a?b|A=1 2|B=||$next");
	expect(PUT "Content-Length: 3\r\n\r\n\n \rnext", false,
	       "PUT /|Content-Length=3||\n \r$next");
	expect(PUT CHUNKED "2;a=b;c=\"d e\"\r\nhi\r\n1 \r\n\n\r\n0\r\nSum: 1\r\n\r\nnext", false,
	       "PUT /|Transfer-Encoding=chunked||hi\nSum=1|$next");
	expect(PUT "Connection: keep-alive, Upgrade\r\nUpgrade: a\r\n\r\nnext", false,
	       "PUT /|Connection=keep-alive, Upgrade|Upgrade=a|upgrade|$next");
	expect(PUT "Connection: close\r\n\r\nnext", false, "PUT /|Connection=close|last|$next");
	expect("GET /\r\n\r\n", false, "GET /|last|$");
	expect("GET / HTTP/1.7\r\n\r\n", false, "GET /||$");
	expect("GET /?q=\xc3\xa9 HTTP/1.1\r\n\r\n", false, "GET /?q=\xc3\xa9||$");
}

static void an_answer_may_lack_a_body_or_end_with_the_connection(void **state)
{
	(void)state;
	expect(OK "\r\nall of it", true, "200 OK|last|all of it$");
	expect("HTTP/1.1 200\r\nContent-Length: 0\r\n\r\nnext", true,
	       "200 |Content-Length=0||$next");
	expect("HTTP/1.1 304 A b\r\nContent-Length: 4\r\n\r\nnext", true,
	       "304 A b|Content-Length=4||$next");
	expect(OK "Content-Length: 4\r\n\r\ncut", true, MALFORMED);
	expect(OK CHUNKED "2\r\nhi\r\n", true, MALFORMED);
}

static void a_first_line_has_one_form(void **state)
{
	static const char *const requests[] = {"GET / HTTP/1.1\n",	 "\nGET / HTTP/1.1\r\n",
					       "GET / RTSP/1.0\r\n",	 "GET / HXXX/1.1\r\n",
					       "GET /a\tb HTTP/1.1\r\n", "GET /a\fb HTTP/1.1\r\n",
					       "G\xc3T / HTTP/1.1\r\n",	 "PRI * HTTP/2.0\r\n"};
	static const char *const answers[] = {"HTTP/1.1 200 OK\n", "HXXX/1.1 200 OK\r\n",
					      "HTTP/1.1 20 OK\r\n", "HTTP/1.1  200 OK\r\n"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(requests) + ARRAY_LENGTH(answers); i++) {
		bool is_answer = i >= ARRAY_LENGTH(requests);
		scoped_memory char *text = memory_printf(
			"%s\r\n", is_answer ? answers[i - ARRAY_LENGTH(requests)] : requests[i]);

		expect(text, is_answer, MALFORMED);
	}
}

static void what_could_be_read_in_two_ways_is_malformed(void **state)
{
	static const char *const cases[] = {
		"A: 1\nB: 2\r\n\r\n",
		"A: 1\rB: 2\r\n\r\n",
		"A: 1\r\n\n",
		"A: 1\r\n\rX",
		"A: 1\r\n B: 2\r\n\r\n",
		"A : 1\r\n\r\n",
		"Content-Length: 1\r\nContent-Length: 1\r\n\r\nx",
		"Content-Length: +1\r\n\r\nx",
		"Content-Length: 5\r\n" CHUNKED "0\r\n\r\n",
		"Transfer-Encoding:\r\n\r\n",
		"Transfer-Encoding: identity\r\n\r\n",
		"Transfer-Encoding: gzip,\tchunked\r\n\r\n0\r\n\r\n",
		"Transfer-Encoding: chunked\r\n" CHUNKED "0\r\n\r\n",
		"Transfer-Encodings: chunked\r\n\r\n0\r\n\r\n",
		"Connection: ,upgrade\r\nUpgrade: a\r\n\r\n",
		CHUNKED "2\nhi\r\n0\r\n\r\n",
		CHUNKED "2\t\r\nhi\r\n0\r\n\r\n",
		CHUNKED "2 x\r\nhi\r\n0\r\n\r\n",
		CHUNKED "2;a\nb\r\nhi\r\n0\r\n\r\n",
		CHUNKED "2;a=\"\r\nhi\r\n0\r\n\r\n",
		CHUNKED "2\r\nhiXX0\r\n\r\n",
		CHUNKED "0\xc3\r\n\r\n",
		CHUNKED "0\r\nContent-Length: 1\r\n\r\n",
		CHUNKED "0\r\n" CHUNKED,
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LENGTH(cases); i++) {
		scoped_memory char *text = memory_printf("%s%s", i % 2 ? OK : PUT, cases[i / 2]);

		expect(text, i % 2, MALFORMED);
	}
}

/* llhttp has no limit of its own. */
static void no_line_is_held_without_bound(void **state)
{
	static const char *const starts[] = {"GET /", PUT "A: a", PUT CHUNKED "0;a",
					     PUT CHUNKED "0\r\nA: a"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(starts); i++) {
		scoped_memory char *text =
			memory_printf("%s%0*d\r\n\r\n", starts[i], HTTP_MAX_LINES_BYTES, 0);

		expect(text, false, MALFORMED);
	}
}

static void a_url_is_split_at_its_host(void **state)
{
	static const char *const cases[][2] = {
		{"https://a.test/x?y#z", "a.test 0 /x?y#z"},
		{"http://A.test.:8080", "A.test. 8080 "},
		{"http://[::1]:80?x", "[::1] 80 ?x"},
		{"http://b.test:1@a.test/@c", "user a.test 0 /@c"},
		{"http://b.test\\@a.test/", MALFORMED},
		{"http://a.test#@b.test/", MALFORMED},
		{"http://a@b@c/", MALFORMED},
		{"http://a.test:65536/", MALFORMED},
		{"http://a.test:/", MALFORMED},
		{"http://a.test/a b", MALFORMED},
		{"http://[::1/", MALFORMED},
		{"http:///", MALFORMED},
		{"://a.test/", MALFORMED},
		{"a.test:80", MALFORMED},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct http_url url;
		scoped_memory char *parts =
			http_url_split(cases[i][0], &url)
				? memory_printf("%s%.*s %u %s", url.has_user ? "user " : "",
						(int)url.host_length, url.host, url.port, url.rest)
				: memory_printf(MALFORMED);

		assert_string_equal(parts, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_is_split_and_ends_where_it_says),
		cmocka_unit_test(an_answer_may_lack_a_body_or_end_with_the_connection),
		cmocka_unit_test(a_first_line_has_one_form),
		cmocka_unit_test(what_could_be_read_in_two_ways_is_malformed),
		cmocka_unit_test(no_line_is_held_without_bound),
		cmocka_unit_test(a_url_is_split_at_its_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
