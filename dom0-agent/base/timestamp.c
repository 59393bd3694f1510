#include "base/timestamp.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"

#define DATE_AND_TIME "%Y-%m-%dT%H:%M:%S"

int64_t timestamp_now(void)
{
	return (int64_t)(clock_realtime_ns() / NS_PER_MS);
}

struct timestamp_text timestamp_format(int64_t time_ms)
{
	struct timestamp_text result;
	time_t seconds = time_ms / 1000;
	struct tm fields = {0};

	gmtime_r(&seconds, &fields);

	size_t used = strftime(result.text, sizeof(result.text), DATE_AND_TIME, &fields);

	(void)snprintf(result.text + used, sizeof(result.text) - used, ".%03dZ",
		       (int)(time_ms % 1000));
	return result;
}

int64_t timestamp_parse(const char *text)
{
	struct tm fields = {0};
	const char *rest = text ? strptime(text, DATE_AND_TIME, &fields) : NULL;

	if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &fields))
		return 0;

	long offset = fields.tm_gmtoff;

	return (timegm(&fields) - offset) * 1000;
}
