/* cmocka, and assertions about JSON and errors, for the tests of the agent and the CLI. */
#ifndef ALCOVE_TESTS_AGENT_CHECK_H
#define ALCOVE_TESTS_AGENT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/array.h"
#include "base/file.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/scope.h"

/* JSON with single quotes, which reads better in C. */
static inline cJSON *json_of(const char *text)
{
	scoped_memory char *copy = memory_printf("%s", text);
	struct error error;

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';

	cJSON *value = json_parse(copy, &error);

	if (!value)
		fail_msg("%s: %s", text, error.message);
	return value;
}

static inline void assert_json(const cJSON *actual, const char *expected_text)
{
	scoped_json cJSON *expected = json_of(expected_text);
	scoped_memory char *actual_text = cJSON_PrintUnformatted(actual);

	if (!cJSON_Compare(actual, expected, true))
		fail_msg("got %s, not %s", actual_text, expected_text);
}

static inline void assert_refused(int result, const struct error *error, const char *fragment)
{
	if (result >= 0)
		fail_msg("accepted what should fail with \"%s\"", fragment);
	if (!strstr(error->message, fragment))
		fail_msg("\"%s\" lacks \"%s\"", error->message, fragment);
}

/* Returns the path, to be freed, of a file that lasts as long as the test program. */
static inline char *file_with(const char *bytes, size_t length)
{
	int fd = memfd_create("test", 0);

	assert_int_equal(file_write_fd(fd, bytes, length), 0);
	return memory_printf("/proc/self/fd/%d", fd);
}

#endif
