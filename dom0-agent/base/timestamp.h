/* RFC 3339 times, as milliseconds since 1970. */
#ifndef ALCOVE_BASE_TIMESTAMP_H
#define ALCOVE_BASE_TIMESTAMP_H

#include <stdint.h>

#include "base/error.h"

/* The end of the year 9999. Up to it, formatted times sort as text. */
#define TIMESTAMP_MAX_MS 253402300799999LL

struct timestamp_text {
	char text[40];
};

int64_t timestamp_now(void);

/* "2025-01-31T23:59:59.123Z". */
struct timestamp_text timestamp_format(int64_t time_ms);

/* Drops any fraction of a second. Returns 0 for NULL, and for text that is no time. */
int64_t timestamp_parse(const char *text);

/*
 * A moment as people type it: a duration before now, a Unix time, or RFC 3339 that may stop after
 * the day, the hour or the minute, and is local without a zone. Times before 1970 give 0.
 */
int timestamp_parse_moment(const char *text, int64_t now_ms, int64_t *time_ms, struct error *error);

#endif
