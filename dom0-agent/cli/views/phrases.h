/* Sizes, times and lists in Docker's words, since scripts that were written for it parse those. */
#ifndef ALCOVE_CLI_VIEWS_PHRASES_H
#define ALCOVE_CLI_VIEWS_PHRASES_H

#include "base/json.h"

#define SHORT_ID_LENGTH 12

struct phrase {
	char text[64];
};

/* "1.23MB", in powers of 1,000 with so many digits; and "1.234MiB". */
struct phrase phrase_size(double bytes, int digits);
struct phrase phrase_binary_size(double bytes);

/* The time under the key, with its fraction of a second; or 0. */
int64_t phrase_time_ms(const cJSON *object, const char *key);

/* "About a minute" since then; and "2025-01-31 23:59:59 +0000 UTC". */
struct phrase phrase_age(int64_t time_ms);
struct phrase phrase_date(int64_t time_ms);

/* The strings from that item on, with the separator between them. To be freed. */
char *phrase_join(const cJSON *item, const char *separator);

/* Both make a string. The first takes the text over, and cuts it to so many characters. */
cJSON *phrase_shorten(char *text, size_t characters);
cJSON *phrase_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets a row's Labels, as "a=1,b=2", and its method Label. */
void phrase_add_labels(cJSON *row, const cJSON *labels);

/* Copies a member under Docker's name for it. One that is absent is "", 0 or false. */
void phrase_copy_string(cJSON *to, const char *field, const cJSON *from, const char *key);
void phrase_copy_number(cJSON *to, const char *field, const cJSON *from, const char *key);
void phrase_copy_bool(cJSON *to, const char *field, const cJSON *from, const char *key);

#endif
