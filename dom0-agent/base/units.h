/* Sizes, durations and counts as people type them. Each parser refuses what it cannot hold. */
#ifndef ALCOVE_BASE_UNITS_H
#define ALCOVE_BASE_UNITS_H

#include <stdint.h>

#include "base/error.h"

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define TIB (1ULL << 40)

/* No parser gives more, so that every value survives the trip through JSON's doubles. */
#define UNITS_MAX 999999999999999ULL

/* "4096", "512m", "1G", "1.5GiB", "64 MB". As in Docker, every unit is a power of 1024. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *error);

/* "90" (seconds), "500ms", "1.5s", "1h30m", "2d". */
int units_parse_duration(const char *text, uint64_t *milliseconds, struct error *error);

/* Digits with an optional fraction, such as "2", "0.5" or ".5". */
int units_parse_decimal(const char *text, double *value, struct error *error);

/* Digits with an optional minus sign. */
int units_parse_integer(const char *text, int64_t *value, struct error *error);

/* Returned by value, so that a call can stand in the arguments of printf. */
struct units_text {
	char text[32];
};

/* "512 MiB", "1.5 GiB". */
struct units_text units_format_size(uint64_t bytes);

/* Rounded down to its largest unit: "1 second", "5 minutes", "3 days". */
struct units_text units_format_age(int64_t seconds);

#endif
