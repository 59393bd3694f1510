/* The input is a line with a request's query. */
#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"
#include "gateway/interceptor/credential.h"
#include "policy/request_path.h"

static bool has_key(char *query)
{
	const char *start = query, *end = query + strlen(query);
	bool is_found = false;

	for (char *name, *value; request_path_next_parameter(&query, &name, &value);) {
		REQUIRE(start <= name && name <= value && value + strlen(value) <= end);
		is_found |= *value && credential_is_key_parameter(name, value, "X-Key");
	}
	return is_found;
}

FUZZ(input)
{
	scoped_memory char *query = input_line(input);
	scoped_memory char *before = memory_printf("api_key=1&%s", query);
	scoped_memory char *after = memory_printf("%s&%%6bey=0123456789abcdef%s", query, query);

	REQUIRE(has_key(before) && has_key(after));
	has_key(query);
}
