#include "cli/views/phrases.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/timestamp.h"
#include "cli/format/value.h"

#define MINUTE 60
#define HOUR 3600
#define DAY_HOURS 24

static struct phrase scale(double bytes, int digits, double base, const char *const *unit)
{
	struct phrase phrase;

	for (; bytes >= base && unit[1]; unit++)
		bytes /= base;
	(void)snprintf(phrase.text, sizeof(phrase.text), "%.*g%s", digits, bytes, *unit);
	return phrase;
}

struct phrase phrase_size(double bytes, int digits)
{
	return scale(bytes, digits, 1000,
		     (const char *[]){"B", "kB", "MB", "GB", "TB", "PB", NULL});
}

struct phrase phrase_binary_size(double bytes)
{
	return scale(bytes, 4, 1024,
		     (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL});
}

int64_t phrase_time_ms(const cJSON *object, const char *key)
{
	const char *text = json_string(object, key, "");
	struct error ignored;
	int64_t time_ms;

	return !strchr(text, 'T') || timestamp_parse_moment(text, 0, &time_ms, &ignored) ? 0
											 : time_ms;
}

static struct phrase count(int64_t amount, const char *unit)
{
	struct phrase phrase;

	(void)snprintf(phrase.text, sizeof(phrase.text), "%" PRId64 " %s%s", amount, unit,
		       amount == 1 ? "" : "s");
	return phrase;
}

struct phrase phrase_age(int64_t time_ms)
{
	int64_t seconds = (timestamp_now() - time_ms) / 1000, hours = (seconds + HOUR / 2) / HOUR;
	int64_t days = hours / DAY_HOURS;

	if (seconds < MINUTE)
		return seconds < 1 ? (struct phrase){"Less than a second"}
				   : count(seconds, "second");
	if (seconds < HOUR)
		return seconds < 2 * MINUTE ? (struct phrase){"About a minute"}
					    : count(seconds / MINUTE, "minute");
	if (days < 2)
		return hours == 1 ? (struct phrase){"About an hour"} : count(hours, "hour");
	if (days < 2 * 7)
		return count(days, "day");
	if (days < 2 * 30)
		return count(days / 7, "week");
	return days < 2 * 365 ? count(days / 30, "month") : count(days / 365, "year");
}

struct phrase phrase_date(int64_t time_ms)
{
	struct phrase phrase = {""};
	struct tm parts;

	if (localtime_r(&(time_t){time_ms / 1000}, &parts))
		(void)strftime(phrase.text, sizeof(phrase.text), "%F %T %z %Z", &parts);
	return phrase;
}

char *phrase_join(const cJSON *item, const char *separator)
{
	scoped_text struct byte_queue text = {0};

	for (; item; item = item->next) {
		text_append(&text, cJSON_GetStringValue(item) ?: "");
		text_append(&text, item->next ? separator : "");
	}
	byte_queue_append(&text, "", 1);
	return memory_printf("%s", byte_queue_front(&text));
}

cJSON *phrase_shorten(char *text, size_t characters)
{
	scoped_memory char *taken = text;
	const char *last = text;

	for (const char *at = text; *at; at++) {
		if ((*at & 0xc0) == 0x80)
			continue;
		if (!characters--)
			return phrase_format("%.*s\u2026", (int)(last - text), text);
		last = at;
	}
	return cJSON_CreateString(text);
}

cJSON *phrase_format(const char *format, ...)
{
	scoped_memory char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		abort();
	va_end(arguments);
	return cJSON_CreateString(text);
}

void phrase_add_labels(cJSON *row, const cJSON *labels)
{
	scoped_json cJSON *pairs = cJSON_CreateArray();
	cJSON *method = value_method(labels);

	for (const cJSON *label = method->child; label; label = label->next)
		cJSON_AddItemToArray(pairs, phrase_format("%s=%s", label->string,
							  cJSON_GetStringValue(label) ?: ""));
	json_set(row, "Label", method);
	json_set(row, "Labels", phrase_shorten(phrase_join(pairs->child, ","), SIZE_MAX));
}

void phrase_copy_string(cJSON *to, const char *field, const cJSON *from, const char *key)
{
	json_set_string(to, field, json_string(from, key, ""));
}

void phrase_copy_number(cJSON *to, const char *field, const cJSON *from, const char *key)
{
	json_set_integer(to, field, json_integer(from, key, 0));
}

void phrase_copy_bool(cJSON *to, const char *field, const cJSON *from, const char *key)
{
	json_set_bool(to, field, json_is_true(from, key));
}
