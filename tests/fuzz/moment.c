/* The input is what someone gives to --since. */
#include "base/scope.h"
#include "base/timestamp.h"
#include "fuzz.h"

FUZZ(input)
{
	scoped_memory char *text = input_line(input);
	struct error error;
	int64_t time_ms, again_ms;

	if (timestamp_parse_moment(text, 1738367940000, &time_ms, &error))
		return;
	REQUIRE(!timestamp_parse_moment(timestamp_format(time_ms).text, 0, &again_ms, &error));
	REQUIRE(again_ms == time_ms);
}
