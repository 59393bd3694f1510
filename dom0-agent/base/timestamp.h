/* RFC 3339 times, as milliseconds since 1970. */
#ifndef ALCOVE_BASE_TIMESTAMP_H
#define ALCOVE_BASE_TIMESTAMP_H

#include <stdint.h>

struct timestamp_text {
	char text[40];
};

int64_t timestamp_now(void);

/* "2025-01-31T23:59:59.123Z". */
struct timestamp_text timestamp_format(int64_t time_ms);

/* Drops any fraction of a second. Returns 0 for NULL, and for text that is no time. */
int64_t timestamp_parse(const char *text);

#endif
