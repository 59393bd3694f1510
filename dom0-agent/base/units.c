#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

/* Returns what follows the number, or NULL. strtod alone would also take "nan" and "0x10". */
static const char *scan_decimal(const char *text, double *value)
{
	size_t whole = strspn(text, DIGITS);
	size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
	size_t length = whole + (fraction ? fraction + 1 : 0);
	char *end;

	*value = strtod(text, &end);
	return length && end == text + length ? end : NULL;
}

/* Returns 0 for an unknown unit. */
static uint64_t size_unit(const char *unit)
{
	static const char prefixes[] = "kmgtp";

	if (!*unit || !strcasecmp(unit, "b"))
		return 1;

	const char *prefix = strchr(prefixes, tolower((unsigned char)*unit++));

	if (!prefix || (*unit && strcasecmp(unit, "b") != 0 && strcasecmp(unit, "ib") != 0 &&
			strcasecmp(unit, "i") != 0))
		return 0;
	return KIB << (10 * (prefix - prefixes));
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *error)
{
	double value;
	const char *rest = scan_decimal(text, &value);
	uint64_t unit = rest ? size_unit(rest + (*rest == ' ')) : 0;

	if (!unit)
		return error_set(error, EINVAL, "'%s' is not a size; write one like 512m or 1.5G",
				 text);
	value *= (double)unit;
	if (value > (double)UNITS_MAX)
		return error_set(error, ERANGE, "the size '%s' is too large", text);
	*bytes = (uint64_t)value;
	return 0;
}

/* Adds one term such as "30m" to the total, and returns what follows it, or NULL. */
static const char *scan_duration_term(const char *text, double *total_ms)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = {{"ms", 1}, {"s", 1e3}, {"m", 60e3}, {"h", 3600e3}, {"d", 86400e3}};
	double value;

	text = scan_decimal(text, &value);
	for (size_t i = 0; text && i < sizeof(units) / sizeof(units[0]); i++) {
		size_t length = strlen(units[i].name);

		if (!strncmp(text, units[i].name, length)) {
			*total_ms += value * units[i].ms;
			return text + length;
		}
	}
	return NULL;
}

int units_parse_duration(const char *text, uint64_t *milliseconds, struct error *error)
{
	double total_ms;
	const char *rest = scan_decimal(text, &total_ms);

	if (rest && !*rest) {
		total_ms *= 1e3;
	} else if (rest) {
		total_ms = 0;
		for (rest = text; rest && *rest;)
			rest = scan_duration_term(rest, &total_ms);
	}
	if (!rest)
		return error_set(error, EINVAL,
				 "'%s' is not a duration; write one like 30s, 10m or 1h30m", text);
	if (total_ms > (double)UNITS_MAX)
		return error_set(error, ERANGE, "the duration '%s' is too long", text);
	/* Never down to 0, which callers read as "no limit". */
	*milliseconds = total_ms > 0 && total_ms < 1 ? 1 : (uint64_t)(total_ms + 0.5);
	return 0;
}

int units_parse_decimal(const char *text, double *value, struct error *error)
{
	const char *rest = scan_decimal(text, value);

	if (!rest || *rest || *value > (double)UNITS_MAX)
		return error_set(error, EINVAL, "'%s' is not a number like 2 or 0.5", text);
	return 0;
}

int units_parse_integer(const char *text, int64_t *value, struct error *error)
{
	const char *digits = text + (*text == '-');

	if (!*digits || digits[strspn(digits, DIGITS)])
		return error_set(error, EINVAL, "'%s' is not a whole number", text);
	if (strtoull(digits, NULL, 10) > UNITS_MAX)
		return error_set(error, ERANGE, "the number '%s' is too large", text);
	*value = strtoll(text, NULL, 10);
	return 0;
}

struct units_text units_format_size(uint64_t bytes)
{
	static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	struct units_text result;
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024; unit++)
		value /= 1024;

	bool is_whole = value >= 100 || value == (double)(int)value;

	(void)snprintf(result.text, sizeof(result.text), "%.*f %s", is_whole ? 0 : 1, value,
		       names[unit]);
	return result;
}

struct units_text units_format_age(int64_t seconds)
{
	static const struct {
		const char *name;
		int64_t seconds;
	} units[] = {{"year", 31536000}, {"month", 2592000}, {"day", 86400},
		     {"hour", 3600},	 {"minute", 60},     {"second", 1}};
	struct units_text result;
	size_t unit = 0;

	while (units[unit].seconds > 1 && seconds < units[unit].seconds)
		unit++;

	int64_t count = seconds < 0 ? 0 : seconds / units[unit].seconds;

	(void)snprintf(result.text, sizeof(result.text), "%" PRId64 " %s%s", count,
		       units[unit].name, count == 1 ? "" : "s");
	return result;
}
