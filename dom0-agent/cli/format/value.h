/*
 * The values of templates. They are JSON, with a mark where Go tells more apart: an object is a
 * struct, whose unknown field is an error, unless it was made as a map.
 */
#ifndef ALCOVE_CLI_FORMAT_VALUE_H
#define ALCOVE_CLI_FORMAT_VALUE_H

#include "base/byte_queue.h"
#include "base/json.h"

#define scoped_text __attribute__((cleanup(byte_queue_clear)))

enum value_mark {
	VALUE_PLAIN,
	VALUE_MAP,
	VALUE_METHOD,	/* a map that is asked as .Label "KEY" is */
	VALUE_NIL_LIST, /* null in JSON, and [] in text */
	VALUE_ABSENT,	/* what a map has under an unknown key */
	VALUE_REFUSED,	/* a field that Docker has and a zone cannot; the string says why */
};

enum value_mark value_mark_of(const cJSON *value);

/* These two copy an object's members, in the order of their keys. Anything else has none. */
cJSON *value_map(const cJSON *object);
cJSON *value_method(const cJSON *object);

/* Copies an array. Anything else, or an empty one, is a nil list. */
cJSON *value_list_or_nil(const cJSON *array);

cJSON *value_absent(void);
cJSON *value_refused(const char *reason);

/* A string of those bytes. */
cJSON *value_from_text(const struct byte_queue *text);

bool value_is_true(const cJSON *value);

/* Appends it as Go's %v would. */
void value_print(const cJSON *value, struct byte_queue *text);
void text_append(struct byte_queue *text, const char *more);

/* A copy without methods and refused fields, to be shown as JSON. */
cJSON *value_strip(const cJSON *value);

#endif
