/* Whole exchanges inside opened TLS: where keys go, which pass, and what stays as it was sent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"
#include "fake_session.h"
#include "gateway/interceptor/exchange.h"

#define VALUE "real-value-0123456789"
#define KEY "placeholder-of-KEY"
#define AS_KEY "Authorization: Bearer " KEY "\r\n"
#define OWN "own-0123456789abcdef"
#define ISSUED "issued-0123456789abcdef"
#define JSON "Content-Type: application/json\r\n"
#define AWS_SECRET "secret/half+0123456789"
#define AWS_TOKEN "session/token+0123456789"
#define SIGNED_BY(id)                                                                              \
	"Authorization: AWS4-HMAC-SHA256 Credential=" id "/20990101/eu-west-1/sqs/aws4_request, "  \
	"SignedHeaders=host;x-amz-date, Signature=00\r\nX-Amz-Date: 20990101T000000Z\r\n"
#define SIGNED SIGNED_BY("placeholder-of-AWS")
#define BATCH(href)                                                                                \
	"{\"objects\": [{\"actions\": {\"download\": {\"href\": \"" href "\", "                    \
	"\"header\": {\"Authorization\": \"RemoteAuth " ISSUED "\"}}}}]}"

static struct fake_session fake;
static struct grant *grant;

static int set_up(void **state)
{
	(void)state;
	fake_broker_reset();
	grant = fake_broker_grant("KEY", GRANT_IN_ANY_KEY_HEADER, "Authorization", VALUE);
	return 0;
}

static int set_up_aws(void **state)
{
	(void)state;
	fake_broker_reset();
	grant = fake_broker_grant("AWS", GRANT_SIGNS_FOR_AWS, "",
				  "AKIAREAL:" AWS_SECRET ":" AWS_TOKEN);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	if (fake.version)
		fake_session_close(&fake);
	return 0;
}

static void from_zone(const char *text)
{
	fake_session_feed(&fake, &fake.session.zone, text, strlen(text));
}

static void from_server(const char *text)
{
	fake_session_feed(&fake, &fake.session.remote, text, strlen(text));
}

static const char *text_of(struct byte_queue *queue)
{
	byte_queue_append(queue, "", 1);
	queue->length--;
	return byte_queue_front(queue);
}

#define at_server() text_of(&fake.at_server)
#define at_zone() text_of(&fake.at_zone)
#define assert_has(text, part)                                                                     \
	(strstr(text, part) ? (void)0 : assert_string_equal(text, "...to have: " part))
#define assert_lacks(text, part) assert_null(strstr(text, part))

static void connect_to(const char *host)
{
	tear_down(NULL);
	fake_session_open(&fake, &http1_version, host);
}

/* On a new connection. Returns whether the request reached the server. */
static bool ask_at(const char *host, const char *line, const char *headers, const char *body)
{
	scoped_memory char *length = memory_printf("Content-Length: %zu\r\n", strlen(body));
	scoped_memory char *request = memory_printf("%s HTTP/1.1\r\nHost: %s\r\n%s%s\r\n%s", line,
						    host, headers, *body ? length : "", body);

	connect_to(host);
	from_zone(request);
	return fake.at_server.length;
}

static bool ask(const char *line, const char *headers)
{
	return ask_at("a.test", line, headers, "");
}

static void reply(int status, const char *headers, const char *body)
{
	scoped_memory char *text = memory_printf("HTTP/1.1 %d X\r\n%sContent-Length: %zu\r\n\r\n%s",
						 status, headers, strlen(body), body);

	from_server(text);
}

static void a_key_goes_wherever_known_clients_put_it(void **state)
{
	static const char *const places[] = {"Authorization: Bearer ",
					     "Authorization: token ",
					     "x-api-key: ",
					     "X-Goog-Api-Key: ",
					     "api-key: ",
					     "Ocp-Apim-Subscription-Key: ",
					     "PRIVATE-TOKEN: ",
					     "JOB-TOKEN: "};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
		scoped_memory char *sent = memory_printf("%s" KEY "\r\n", places[i]);
		scoped_memory char *filled = memory_printf("\n%s" VALUE "\r\n", places[i]);
		scoped_memory char *own = memory_printf("%s" OWN "\r\n", places[i]);

		assert_true(ask("GET /", sent));
		assert_non_null(strstr(at_server(), filled));
		assert_false(ask("GET /", own));
	}
	assert_int_equal(broker.ledger->grants[0].count, ARRAY_LENGTH(places));
}

static void a_key_in_a_url_or_a_subprotocol_moves_to_its_header(void **state)
{
	static const char *const cases[][3] = {
		{"GET /m?key=" KEY, "GET /m HTTP", "x-goog-api-key: " VALUE},
		{"GET /m?key=" KEY "&alt=sse", "GET /m?alt=sse HTTP", "x-goog-api-key: " VALUE},
		{"GET /m?a&access_token=" KEY "&b", "GET /m?a&b HTTP",
		 "authorization: Bearer " VALUE},
		{"GET /m?a=1&api-key=" KEY, "GET /m?a=1 HTTP", "\napi-key: " VALUE},
		{"GET /m?private_token=" KEY, "GET /m HTTP", "private-token: " VALUE},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_true(ask(cases[i][0], ""));
		assert_non_null(strstr(at_server(), cases[i][1]));
		assert_non_null(strstr(at_server(), cases[i][2]));
	}
	assert_true(ask("GET /",
			"Sec-WebSocket-Protocol: realtime, openai-insecure-api-key." KEY "\r\n"));
	assert_has(at_server(), "Sec-WebSocket-Protocol: realtime\r\n");
	assert_has(at_server(), "authorization: Bearer " VALUE);
	assert_false(
		ask("GET /", "Sec-WebSocket-Protocol: a, openai-insecure-api-key." OWN "\r\n"));
}

static void a_key_never_goes_where_a_host_would_keep_it(void **state)
{
	(void)state;
	assert_true(ask_at("a.test", "POST /" KEY "?token=" KEY "&api_key=" KEY "&monkey=" KEY,
			   "User-Agent: " KEY "\r\nx-amz-meta-key: " KEY "\r\nCookie: a=" KEY
			   "\r\nIdempotency-Key: " KEY "\r\n",
			   "key=" KEY));
	assert_lacks(at_server(), VALUE);
	broker.settings.allows_own_keys = true;
	assert_true(ask("GET /", "X-Api-Key: a/" KEY "/b\r\n"));
	assert_lacks(at_server(), VALUE);
}

static void a_named_header_is_the_only_place(void **state)
{
	(void)state;
	grant->use = GRANT_IN_ITS_HEADER;
	assert_true(ask("GET /?access_token=" KEY, "X-Api-Key: " KEY "\r\n"));
	assert_lacks(at_server(), VALUE);
	assert_true(ask("GET /", AS_KEY));
	assert_has(at_server(), VALUE);
}

static void one_connection_carries_many_requests_as_they_were_sent(void **state)
{
	static const char request[] = "POST /a HTTP/1.1\r\nHost: a.test\r\n"
				      "Accept-Encoding: identity\r\nX-B: a  b\r\n"
				      "Content-Length: 2\r\n\r\nhi";
	static const char answer[] = "HTTP/1.1 200 Fine\r\nContent-Length: 2\r\nX-A: 1\r\n\r\nho";

	(void)state;
	connect_to("a.test");
	for (int i = 0; i < 100; i++) {
		from_zone(request);
		assert_string_equal(at_server(), request);
		from_server(answer);
		assert_string_equal(at_zone(), answer);
		byte_queue_clear(&fake.at_server);
		byte_queue_clear(&fake.at_zone);
	}
	assert_false(fake.session.remote.is_closing || fake.session.zone.is_closing);
}

/* RFC 9110, "Field Values": they are no part of the value. */
static void blanks_around_a_value_mean_nothing(void **state)
{
	(void)state;
	connect_to("a.test");
	from_zone("PUT / HTTP/1.1\r\nHost: a.test \r\nX-Api-Key:\t " KEY " \t\r\nX-Empty:  \r\n"
		  "Content-Length: 2 \r\n\r\nhi");
	assert_has(at_server(),
		   "Host: a.test\r\nX-Api-Key: " VALUE "\r\nX-Empty: \r\nContent-Length: 2\r\n");
	from_server("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked \r\nX-A: 1 \r\n\r\n0\r\n\r\n");
	assert_has(at_zone(), "X-A: 1\r\n");
}

static void a_long_answer_keeps_its_length(void **state)
{
	scoped_memory char *body = memory_printf("%100000s" VALUE " end", "");

	(void)state;
	ask("GET /", AS_KEY);
	reply(200, "", body);
	assert_has(at_zone(), "Content-Length: 100025\r\n\r\n");
	assert_int_equal(strlen(strstr(at_zone(), "\r\n\r\n") + 4), 100025);
	assert_has(at_zone(), " " KEY "*** end");
}

static bool takes_issued_at(const char *host, const char *scheme)
{
	scoped_memory char *header = memory_printf("Authorization: %s " ISSUED "\r\n", scheme);

	return ask_at(host, "GET /object", header, "");
}

static void a_token_of_lfs_passes_at_the_host_that_it_is_for(void **state)
{
	scoped_memory char *chunk =
		memory_printf("%zx\r\n%s", strlen(BATCH("https://b.test/o?token=" OWN)),
			      BATCH("https://b.test/o?token=" OWN));

	(void)state;
	assert_false(takes_issued_at("b.test", "RemoteAuth"));
	ask_at("a.test", "POST /r.git/info/lfs/objects/batch", AS_KEY, "{}");
	from_server("HTTP/1.1 200 OK\r\nContent-Type: application/vnd.git-lfs+json\r\n"
		    "Transfer-Encoding: chunked\r\n\r\n");
	from_server(chunk);
	assert_true(takes_issued_at("b.test", "RemoteAuth"));
	assert_has(at_server(), "RemoteAuth " ISSUED);
	assert_true(ask_at("b.test", "GET /o?token=" OWN, "", ""));
	assert_false(takes_issued_at("a.test", "RemoteAuth"));
	assert_false(ask_at("b.test", "GET /", "Authorization: RemoteAuth " ISSUED "x\r\n", ""));
}

static void a_token_ends_with_the_grant_that_earned_it(void **state)
{
	(void)state;
	grant->requests = 2;
	ask_at("a.test", "POST /objects/batch", AS_KEY, "{}");
	reply(200, JSON, BATCH("https://a.test/o"));
	assert_true(takes_issued_at("a.test", "RemoteAuth"));
	assert_false(takes_issued_at("a.test", "RemoteAuth"));
	assert_int_equal(broker.ledger->denials[0].reason, DENIAL_GRANT_ENDED);
}

static void a_host_issues_no_token_for_another_secrets_host(void **state)
{
	struct grant *other = fake_broker_grant("OTHER", GRANT_IN_ITS_HEADER, "X-Key", "12345678");

	(void)state;
	grant->host_count = other->host_count = 1;
	other->hosts[0] = other->hosts[1];
	ask_at("a.test", "POST /objects/batch", AS_KEY, "{}");
	reply(200, JSON, BATCH("https://b.test/o"));
	assert_false(takes_issued_at("b.test", "RemoteAuth"));
}

static void a_registrys_token_counts_only_from_the_realm_that_it_named(void **state)
{
	(void)state;
	for (int has_named = 0; has_named < 2; has_named++) {
		ask("GET /jwt/auth?scope=pull", AS_KEY);
		reply(200, JSON, "{\"token\": \"" ISSUED "\"}\n");
		assert_int_equal(takes_issued_at("b.test", "Bearer"), has_named);
		ask_at("b.test", "GET /v2/", "", "");
		reply(401,
		      "WWW-Authenticate: Bearer realm=\"https://a.test/jwt/auth\",service=\"r\"\r\n",
		      "");
	}
	assert_false(takes_issued_at("a.test", "Bearer"));
}

static void only_the_secret_earns_a_token_at_an_endpoint(void **state)
{
	static const struct {
		const char *line, *headers, *body;
		int status;
		bool counts;
	} cases[] = {
		{"GET /a-package/token", AS_KEY, "", 200, false},
		{"POST /notes", AS_KEY, "", 200, false},
		{"POST /" ISSUED "/token", AS_KEY, "", 200, false},
		{"POST /oauth/token", "", "grant_type=client_credentials", 200, false},
		{"POST /oauth/token", AS_KEY, "grant_type=password&username=me&password=mine", 200,
		 false},
		{"POST /oauth/token", AS_KEY, "scope=a&client_id=me&client_secret=mine", 200,
		 false},
		{"POST /oauth/token?username=me", AS_KEY, "", 200, false},
		{"POST /oauth/token", AS_KEY, "{\"access_token\": \"" ISSUED "\"}", 200, false},
		{"POST /oauth/token", AS_KEY, "", 400, false},
		{"POST /oauth/token", AS_KEY, "grant_type=client_credentials&scope=a+b", 200, true},
		{"POST /installations/1/access_tokens", AS_KEY, "", 201, true},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		set_up(state);
		assert_true(ask_at("a.test", cases[i].line, cases[i].headers, cases[i].body));
		assert_non_null(strstr(at_server(), cases[i].body));
		reply(cases[i].status, JSON, "{\"access_token\": \"" ISSUED "\"}");
		if (takes_issued_at("a.test", "Bearer") != cases[i].counts)
			fail_msg("%s %s", cases[i].line, cases[i].body);
	}
}

static void a_batch_that_was_stored_or_is_repeated_issues_nothing(void **state)
{
	(void)state;
	ask("GET /raw/objects/batch", AS_KEY);
	reply(200, "Content-Type: application/vnd.git-lfs+json\r\n", BATCH("https://a.test/o"));
	assert_false(takes_issued_at("a.test", "RemoteAuth"));
	ask_at("a.test", "POST /notes/objects/batch", AS_KEY, "{\"a\": {\"hr\\u0065f\": 1}}");
	reply(200, JSON, BATCH("https://a.test/o"));
	assert_false(takes_issued_at("a.test", "RemoteAuth"));
}

static void a_long_batch_gives_the_placeholder_back_whole(void **state)
{
	scoped_memory char *body = memory_printf("%100000s{\"header\": \"" VALUE "\"}", "");

	(void)state;
	ask_at("a.test", "POST /objects/batch", AS_KEY, "{}");
	reply(200, JSON, body);
	assert_has(at_zone(), "\"" KEY "\"");
}

static void a_request_is_signed_anew_at_the_gateways_time(void **state)
{
	(void)state;
	assert_true(ask("GET /", SIGNED "X-Amz-Security-Token: " OWN "\r\n"));
	assert_has(at_server(), "Credential=AKIAREAL/");
	assert_has(
		at_server(),
		"/eu-west-1/sqs/aws4_request, SignedHeaders=host;x-amz-date;x-amz-security-token, ");
	assert_has(at_server(), "x-amz-security-token: " AWS_TOKEN);
	assert_lacks(at_server(), "20990101");
	assert_lacks(at_server(), OWN);
	assert_lacks(at_server(), AWS_SECRET);
	assert_int_equal(broker.ledger->grants[0].count, 1);
}

static void an_aws_key_is_filled_in_nowhere_and_admits_no_other(void **state)
{
	(void)state;
	assert_true(ask("GET /", "Authorization: Bearer placeholder-of-AWS\r\n"));
	assert_lacks(at_server(), "AKIAREAL");
	assert_false(ask("GET /", SIGNED_BY("AKIAOWN")));
	assert_int_equal(broker.ledger->denials[0].reason, DENIAL_OWN_KEY);
	assert_false(ask("GET /", SIGNED SIGNED_BY("AKIAOWN")));
}

static void an_error_shows_neither_the_token_nor_the_signature(void **state)
{
	(void)state;
	ask("GET /", SIGNED);

	scoped_memory char *signature =
		memory_printf("%.64s", strstr(at_server(), "Signature=") + 10);
	scoped_memory char *body =
		memory_printf("<a>%s</a><b>" AWS_TOKEN
			      "</b><c>3a 73 65 73 73 69 6f 6e 2f 74 6f 6b 65 6e 2b 30 31 "
			      "32 33 34 35 36 37 38 39 0a</c>",
			      signature);

	reply(403, "", body);
	assert_has(at_zone(), "<a>placeholder-of-AWS</a><b>placeholder-of-AWS</b><c>3a  0a</c>");
}

static void an_object_that_was_stored_compressed_passes(void **state)
{
	(void)state;
	ask("GET /", SIGNED);
	reply(200, "Content-Encoding: gzip\r\n", "object");
	assert_has(at_zone(), "object");
	ask("GET /", SIGNED);
	reply(403, "Content-Encoding: gzip\r\n", "error");
	assert_has(at_zone(), " 502 ");
	fake_broker_grant("KEY", GRANT_IN_ANY_KEY_HEADER, "Authorization", VALUE);
	ask("GET /", SIGNED);
	reply(200, "Content-Encoding: gzip\r\n", "object");
	assert_has(at_zone(), " 502 ");
}

static void what_cannot_be_signed_is_refused_by_name(void **state)
{
	static const char *const cases[][3] = {
		{"GET /?X-Amz-Credential=placeholder-of-AWS%2F20990101", "", "presigned URL"},
		{"GET /?AWSAccessKeyId=placeholder-of-AWS", "", "presigned URL"},
		{"PUT /", SIGNED "x-amz-content-sha256: STREAMING-AWS4-HMAC-SHA256-EVENTS\r\n",
		 "signed chunks or events"},
		{"GET /",
		 "Authorization: AWS4-ECDSA-P256-SHA256 Credential=placeholder-of-AWS/\r\n",
		 "SigV4a"},
		{"GET /", "Authorization: AWS placeholder-of-AWS:c2ln\r\n",
		 "not well-formed SigV4"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_false(ask(cases[i][0], cases[i][1]));
		assert_has(at_zone(), " 501 ");
		assert_non_null(strstr(at_zone(), cases[i][2]));
	}
}

static void only_a_body_without_a_hash_is_waited_for(void **state)
{
	scoped_memory char *body = memory_printf("30d40\r\n%200000s\r\n0\r\n\r\n", "end");

	(void)state;
	assert_true(ask("PUT /",
			SIGNED "x-amz-content-sha256: UNSIGNED-PAYLOAD\r\nContent-Length: 9\r\n"));
	assert_false(ask("PUT /", SIGNED "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n"));
	assert_string_equal(at_zone(), "HTTP/1.1 100 Continue\r\n\r\n");
	fake.session.zone.has_ended = true;
	from_zone(body);
	assert_lacks(at_server(), "Expect");
	assert_has(at_server(), "end\r\n0\r\n\r\n");
	assert_true(fake.at_server.length > 200000 && fake.session.remote.is_closing);
}

static void send_zeros(struct fake_session *session, size_t count)
{
	static const char head[] =
		"PUT / HTTP/1.1\r\nHost: a.test\r\n" SIGNED "Content-Length: 99999999\r\n\r\n";
	static const char zeros[LANE_BYTES];

	fake_session_open(session, &http1_version, "a.test");
	fake_session_feed(session, &session->session.zone, head, strlen(head));
	for (; count; count -= sizeof(zeros))
		fake_session_feed(session, &session->session.zone, zeros, sizeof(zeros));
}

static void held_bodies_are_bounded(void **state)
{
	struct fake_session others[2];

	send_zeros(&fake, EXCHANGE_MAX_HELD_BYTES + LANE_BYTES);
	assert_has(at_zone(), " 413 ");
	tear_down(state);
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		send_zeros(&others[i], EXCHANGE_MAX_ALL_HELD_BYTES / ARRAY_LENGTH(others));
	assert_false(ask_at("a.test", "PUT /", SIGNED, "more"));
	assert_has(at_zone(), " 503 ");
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		fake_session_close(&others[i]);
	assert_true(ask_at("a.test", "PUT /", SIGNED, "more"));
}

#define key_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define aws_test(test) cmocka_unit_test_setup_teardown(test, set_up_aws, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		key_test(a_key_goes_wherever_known_clients_put_it),
		key_test(a_key_in_a_url_or_a_subprotocol_moves_to_its_header),
		key_test(a_key_never_goes_where_a_host_would_keep_it),
		key_test(a_named_header_is_the_only_place),
		key_test(one_connection_carries_many_requests_as_they_were_sent),
		key_test(blanks_around_a_value_mean_nothing),
		key_test(a_long_answer_keeps_its_length),
		key_test(a_token_of_lfs_passes_at_the_host_that_it_is_for),
		key_test(a_token_ends_with_the_grant_that_earned_it),
		key_test(a_host_issues_no_token_for_another_secrets_host),
		key_test(a_registrys_token_counts_only_from_the_realm_that_it_named),
		key_test(only_the_secret_earns_a_token_at_an_endpoint),
		key_test(a_long_batch_gives_the_placeholder_back_whole),
		key_test(a_batch_that_was_stored_or_is_repeated_issues_nothing),
		aws_test(a_request_is_signed_anew_at_the_gateways_time),
		aws_test(an_aws_key_is_filled_in_nowhere_and_admits_no_other),
		aws_test(an_error_shows_neither_the_token_nor_the_signature),
		aws_test(an_object_that_was_stored_compressed_passes),
		aws_test(what_cannot_be_signed_is_refused_by_name),
		aws_test(only_a_body_without_a_hash_is_waited_for),
		aws_test(held_bodies_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
