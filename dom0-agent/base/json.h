/* Conveniences over cJSON. Every getter takes a NULL object, and treats a wrong type as absent. */
#ifndef ALCOVE_BASE_JSON_H
#define ALCOVE_BASE_JSON_H

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define scoped_json __attribute__((cleanup(json_release)))

static inline void json_release(cJSON **value)
{
	cJSON_Delete(*value);
}

/* Makes cJSON abort when memory runs out, so that a value is never silently incomplete. */
void json_abort_without_memory(void);

/* Parses exactly one value. An error gives the line and column. */
cJSON *json_parse(const char *text, struct error *error);

/* Reads and parses a file as file_read_text does. The error's code is ENOENT if there is none. */
cJSON *json_read_file(int dir, const char *path, size_t max_bytes, struct error *error);

/*
 * For files that Alcove itself keeps: an object whose "version" is that of its format. Reading
 * fails with ENOENT if there is none, and with EPROTONOSUPPORT for another version. Writing is as
 * file_replace() does it.
 */
cJSON *json_read_versioned(int dir, const char *name, int version, struct error *error);
int json_write_versioned(int dir, const char *name, cJSON *object, int version, bool is_durable,
			 struct error *error);

cJSON *json_get(const cJSON *object, const char *key);
/* The first item of the array or object under the key; the rest follow through ->next. */
const cJSON *json_first(const cJSON *object, const char *key);
const char *json_string(const cJSON *object, const char *key, const char *fallback);
double json_number(const cJSON *object, const char *key, double fallback);
int64_t json_integer(const cJSON *object, const char *key, int64_t fallback);
bool json_is_true(const cJSON *object, const char *key);

/* Setters replace an earlier member of that key. json_set takes the value over. */
void json_set(cJSON *object, const char *key, cJSON *value);
/* A NULL string becomes null. */
void json_set_string(cJSON *object, const char *key, const char *value);
void json_set_integer(cJSON *object, const char *key, int64_t value);
void json_set_bool(cJSON *object, const char *key, bool value);

/* These return the member, adding an empty one first if there is none. */
cJSON *json_ensure_array(cJSON *object, const char *key);
cJSON *json_ensure_object(cJSON *object, const char *key);

/* Whether an item, or one of those that follow it, is that string. */
bool json_has_string(const cJSON *item, const char *text);

void json_append_string(cJSON *array, const char *value);

#endif
