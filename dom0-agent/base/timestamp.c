#include "base/timestamp.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/pattern.h"
#include "base/units.h"

#define DATE_AND_TIME "%Y-%m-%dT%H:%M:%S"
#define CALENDAR_PATTERN                                                                           \
	"^[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9]{2}(:[0-9]{2}(:[0-9]{2}(\\.[0-9]+)?)?)?)?"              \
	"(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?$"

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

/* Of what may be a point and digits. Whole numbers keep it exact. */
static int fraction_ms(const char *text)
{
	int total = 0;

	if (*text++ != '.')
		return 0;
	for (int worth = 100; worth && *text >= '0' && *text <= '9'; worth /= 10)
		total += worth * (*text++ - '0');
	return total;
}

static bool parse_calendar(const char *text, int64_t *time_ms)
{
	struct tm fields = {0}, zone = {0};
	const char *rest = pattern_matches(CALENDAR_PATTERN, text)
				   ? strptime(text, "%Y-%m-%d", &fields)
				   : NULL;

	if (rest && *rest == 'T')
		rest = strptime(rest, "T%H", &fields);
	if (rest && *rest == ':')
		rest = strptime(rest, ":%M", &fields);
	if (rest && *rest == ':')
		rest = strptime(rest, ":%S", &fields);
	if (!rest)
		return false;

	struct tm normal = fields;
	int64_t seconds = timegm(&normal);
	const char *offset = strpbrk(rest, "Z+-");

	if (normal.tm_mday != fields.tm_mday || (offset && !strptime(offset, "%z", &zone)))
		return false;
	fields.tm_isdst = -1;
	seconds = offset ? seconds - zone.tm_gmtoff : mktime(&fields);
	*time_ms = seconds * 1000 + fraction_ms(rest);
	return true;
}

/* The forms are those of GetTimestamp() in Docker's client, where a bare number is no duration. */
int timestamp_parse_moment(const char *text, int64_t now_ms, int64_t *time_ms, struct error *error)
{
	uint64_t age_ms;
	char *rest;

	if (pattern_matches("^[0-9]{1,12}(\\.[0-9]+)?$", text)) {
		*time_ms = strtoll(text, &rest, 10) * 1000;
		*time_ms += fraction_ms(rest);
	} else if (strpbrk(text, "smhd") && !units_parse_duration(text, &age_ms, error)) {
		*time_ms = now_ms - (int64_t)age_ms;
	} else if (!parse_calendar(text, time_ms)) {
		return error_set(error, EINVAL,
				 "'%s' is not a time; write one like 10m, 2025-01-31T23:59:00Z or "
				 "1738367940",
				 text);
	}
	*time_ms = MIN(MAX(*time_ms, 0), TIMESTAMP_MAX_MS);
	return 0;
}
