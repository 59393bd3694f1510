/* The API's framing and envelope, over a socket pair. */
#include "check.h"

#include <sys/socket.h>

#include "agent/api/request.h"

#define scoped_reader __attribute__((cleanup(api_reader_close)))

static struct error error;

static cJSON *exchange(const char *bytes, size_t length)
{
	int pair[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);

	scoped_reader struct api_reader client = api_reader_open(pair[0]);

	assert_int_equal(file_write_fd(pair[0], bytes, length), 0);
	shutdown(pair[0], SHUT_WR);
	request_serve(pair[1]);
	return api_read(&client, SIZE_MAX, 0, &error);
}

static void assert_error(const char *request, size_t length, const char *code, const char *fragment)
{
	scoped_json cJSON *reply = exchange(request, length);
	const cJSON *refusal = json_get(reply, "error");

	error_set(&error, 0, "%s", json_string(refusal, "message", ""));
	assert_refused(refusal ? -1 : 0, &error, fragment);
	assert_string_equal(json_string(refusal, "code", ""), code);
}

static void a_request_may_end_with_the_socket(void **state)
{
	const char *request = "{\"version\":1,\"method\":\"version\"}";
	scoped_json cJSON *reply = exchange(request, strlen(request));

	(void)state;
	assert_json(reply, "{'result':{'version':'" ALCOVE_VERSION "','api_version':1}}");
}

static void bad_requests_get_a_code_and_a_cause(void **state)
{
	static const char *const cases[][3] = {
		{"GET / HTTP/1.1\n", "invalid", "malformed JSON at line 1"},
		{"{} {}\n", "invalid", "malformed JSON"},
		{"[]\n", "invalid", "must be a JSON object"},
		{"{\"method\":\"list\"}\n", "invalid", "'version' is missing"},
		{"{\"version\":2,\"new\":1}\n", "version", "API version 2"},
		{"{\"version\":1,\"method\":\"fly\"}\n", "invalid", "unknown method 'fly'"},
		{"{\"version\":1,\"method\":\"list\\u0000\"}\n", "invalid", "NUL character"},
		{"{\"version\":1,\"method\":\"list\",\"params\":[]}\n", "invalid", "params"},
		{"{\"version\":1,\"method\":\"stop\"}\n", "invalid", "'zone' is missing"},
		{"{\"version\":1,\"method\":\"image.load\"}\n", "invalid", "descriptor"},
		{"{\"version\":1,\"method\":\"wait\",\"params\":{\"zone\":\"x\"}}\n", "not-found",
		 "'x'"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_error(cases[i][0], strlen(cases[i][0]), cases[i][1], cases[i][2]);
	assert_error("{}\0x\n", 5, "invalid", "NUL byte");
}

static void lines_are_split_bounded_and_timed(void **state)
{
	const char *lines = "[1]\n[2]\n[3,4,5";
	int pair[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);

	scoped_reader struct api_reader reader = api_reader_open(pair[0]);
	scoped_fd int writer = pair[1];

	assert_int_equal(file_write_fd(writer, lines, strlen(lines)), 0);

	scoped_json cJSON *first = api_read(&reader, 3, 0, &error);
	scoped_json cJSON *second = api_read(&reader, 3, 0, &error);

	assert_json(first, "[1]");
	assert_json(second, "[2]");
	assert_null(api_read(&reader, 100, 1, &error));
	assert_int_equal(error.code, ETIMEDOUT);
	assert_null(api_read(&reader, 3, 1, &error));
	assert_int_equal(error.code, EMSGSIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_may_end_with_the_socket),
		cmocka_unit_test(bad_requests_get_a_code_and_a_cause),
		cmocka_unit_test(lines_are_split_bounded_and_timed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
