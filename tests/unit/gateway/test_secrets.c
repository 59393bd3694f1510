/* Where a secret goes into a request, how it is taken out of an answer, and what a path means. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/broker.h"
#include "gateway/interceptor/credential.h"
#include "gateway/interceptor/framing.h"
#include "policy/request_path.h"

#define VALUE "sk/real+value1"
#define STAND_IN "placeholder"
#define scoped_queue __attribute__((cleanup(byte_queue_clear)))
#define scoped_scrubber __attribute__((cleanup(scrubber_clear)))

struct broker broker;

static void assert_holds(struct byte_queue *queue, const char *bytes, size_t length)
{
	assert_int_equal(queue->length, length);
	assert_memory_equal(byte_queue_front(queue), bytes, length);
}

static void assert_scrubbed(const char *text, const char *expected)
{
	for (size_t cut = 0; cut <= strlen(text); cut++) {
		scoped_scrubber struct scrubber scrubber = {0};
		scoped_queue struct byte_queue out = {0};

		scrubber_add_secret(&scrubber, VALUE, STAND_IN);
		scrubber_feed(&scrubber, text, cut, &out);
		scrubber_feed(&scrubber, text + cut, strlen(text) - cut, &out);
		scrubber_flush(&scrubber, &out);
		assert_holds(&out, expected, strlen(expected));
	}
}

static void an_echo_is_found_wherever_the_stream_is_cut(void **state)
{
	(void)state;
	assert_scrubbed("a " VALUE " b", "a " STAND_IN " b");
	assert_scrubbed("x" VALUE VALUE "y", "x" STAND_IN STAND_IN "y");
	assert_scrubbed("sk/real+value2 sk", "sk/real+value2 sk");
	assert_scrubbed("?k=sk%2Freal%2Bvalue1&", "?k=" STAND_IN "&");
	assert_scrubbed("\"sk\\/real+value1\"", "\"" STAND_IN "\"");
	assert_scrubbed("c2svcmVhbCt2YWx1ZTE=", STAND_IN "E=");
}

static size_t count_passed_at_once(const char *text)
{
	scoped_scrubber struct scrubber scrubber = {0};
	scoped_queue struct byte_queue out = {0};

	scrubber_add_secret(&scrubber, VALUE, STAND_IN);
	scrubber_feed(&scrubber, text, strlen(text), &out);
	return out.length;
}

static void what_is_held_back_does_not_show_a_good_guess(void **state)
{
	(void)state;
	assert_int_equal(count_passed_at_once("data: sk/re"), strlen("data: "));
	assert_int_equal(count_passed_at_once("data: wrong"), strlen("data: "));
	assert_int_equal(count_passed_at_once("data: end\n"), strlen("data: end\n"));
}

static void an_echo_is_found_across_websocket_fragments(void **state)
{
	static const char in[] = "\x01\x03sk/"
				 "\x89\x00"
				 "\x80\x0breal+value1";
	static const char expected[] = "\x01\x00\x89\x00\x80\x0b" STAND_IN;
	scoped_scrubber struct scrubber scrubber = {0};
	scoped_queue struct byte_queue out = {0};
	struct framing framing = {0};

	(void)state;
	scrubber_add_secret(&scrubber, VALUE, STAND_IN);
	for (size_t i = 0; i < sizeof(in) - 1; i++) {
		byte_queue_append(&framing.in, &in[i], 1);
		assert_true(framing_scrub_websocket(&framing, &scrubber, &out));
	}
	assert_holds(&out, expected, sizeof(expected) - 1);
	byte_queue_append(&framing.in, "\xc1\x00", 2); /* compressed */
	assert_false(framing_scrub_websocket(&framing, &scrubber, &out));
	byte_queue_clear(&framing.in);
}

static void a_grpc_message_keeps_its_length(void **state)
{
	static const char in[] = "\0\0\0\0\x0e" VALUE, expected[] = "\0\0\0\0\x0e" STAND_IN "***";
	scoped_scrubber struct scrubber scrubber = {0};
	scoped_queue struct byte_queue out = {0};
	struct framing framing = {0};

	(void)state;
	scrubber_add_secret(&scrubber, VALUE, STAND_IN);
	byte_queue_append(&framing.in, in, sizeof(in) - 1);
	assert_true(framing_scrub_grpc(&framing, &scrubber, &out));
	assert_holds(&out, expected, sizeof(expected) - 1);
}

static void a_placeholder_beside_another_key_is_noticed(void **state)
{
	(void)state;
	assert_int_equal(credential_match("Bearer " STAND_IN, STAND_IN), CREDENTIAL_PLAIN);
	assert_int_equal(credential_match("Token token=\"" STAND_IN "\"", STAND_IN),
			 CREDENTIAL_PLAIN);
	assert_int_equal(credential_match("Basic Z2l0OnBsYWNlaG9sZGVy", STAND_IN),
			 CREDENTIAL_PLAIN);
	assert_int_equal(credential_match("Bearer own-1, " STAND_IN, STAND_IN), CREDENTIAL_MIXED);
	assert_int_equal(credential_match("Bearer own-1", STAND_IN), CREDENTIAL_OTHER);
}

static bool has_key(const char *text)
{
	scoped_memory char *query = memory_printf("%s", text);

	for (char *rest = query, *name, *value; request_path_next_parameter(&rest, &name, &value);)
		if (credential_is_key_parameter(name, value, "X-Vault-Token"))
			return true;
	return false;
}

static void a_key_in_a_query_is_told_from_a_search(void **state)
{
	static const char *const keys[] = {"api_key=x",
					   "a=1&apiKey=x",
					   "a=1;API-KEY=x",
					   "%61ccess%5Ftoken=x",
					   "%2561pikey=x",
					   "api.key[0]=x",
					   "private_token=x",
					   "x-vault-token=x",
					   "$key=AIzaSyAbCdEfGhIjKlMnOp",
					   "token=+xoxb-1234567890-abc%20",
					   "key=%30123456789abcdef"};
	static const char *const others[] = {
		"",
		"&=&",
		"key",
		"key=colour",
		"token=page2",
		"key=user_profile_settings",
		"key=photos/2024/a.png",
		"q=api_key",
		"api_key_id=7",
		"monkey=0123456789abcdef",
		"pageToken=0123456789abcdef",
		"X-Amz-Signature=0123456789abcdef&sig=0123456789abcdef"};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
		if (!has_key(keys[i]))
			fail_msg("missed %s", keys[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		if (has_key(others[i]))
			fail_msg("refused %s", others[i]);
}

static void paths_have_one_meaning_or_none(void **state)
{
	static const char *const cases[][2] = {
		{"/a/./b/../c", "/a/c"}, {"/../..", "/"},     {"/%61%2fb", "/a%2Fb"},
		{"/a/%2e%2E/b", "/b"},	 {"/a/..%2fb", NULL}, {"/a/..;/b", NULL},
		{"/a/%252e%252e", NULL}, {"/a\\..\\b", NULL}, {"/a%00", NULL},
		{"/a%g1", NULL},	 {"a", NULL},	      {"/a b", NULL},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		scoped_memory char *path = memory_printf("%s", cases[i][0]);

		assert_string_equal(request_path_normalise(path) ? path : "", cases[i][1] ?: "");
	}
	assert_true(request_path_matches("/repos/*/issues/*", "/repos/a/issues/1/labels"));
	assert_false(request_path_matches("/repos/*/issues", "/repos/a/b/issues"));
	assert_false(request_path_matches("/repos/*/issues", "/repos/a%2Fb/issues"));
}

int main(void)
{
	static struct ledger ledger;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_echo_is_found_wherever_the_stream_is_cut),
		cmocka_unit_test(what_is_held_back_does_not_show_a_good_guess),
		cmocka_unit_test(an_echo_is_found_across_websocket_fragments),
		cmocka_unit_test(a_grpc_message_keeps_its_length),
		cmocka_unit_test(a_placeholder_beside_another_key_is_noticed),
		cmocka_unit_test(a_key_in_a_query_is_told_from_a_search),
		cmocka_unit_test(paths_have_one_meaning_or_none),
	};

	broker.ledger = &ledger;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
