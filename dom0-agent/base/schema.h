/* Checks a JSON object against a table, so that the code after it can trust every member. */
#ifndef ALCOVE_BASE_SCHEMA_H
#define ALCOVE_BASE_SCHEMA_H

#include "base/json.h"

enum field_type {
	FIELD_BOOL,
	FIELD_INTEGER,
	FIELD_NUMBER,
	FIELD_STRING,
	FIELD_OBJECT,
};

enum field_shape {
	FIELD_SINGLE,
	FIELD_LIST, /* an array of values of the type */
	FIELD_MAP,  /* an object with any keys, and values of the type */
};

/* A table ends with a field that has no key. */
struct field {
	const char *key;
	enum field_type type;
	enum field_shape shape;
	bool is_required;
	double min, max;				      /* numbers */
	const char *const *choices;			      /* strings; ends with NULL */
	int (*check)(const char *value, struct error *error); /* strings; in a map, the keys */
	const struct field *members;			      /* objects; NULL allows any */
	const char *refusal; /* why it may have no value but an empty one, of whatever type */
};

/* Refuses unknown, repeated, missing and ill-typed members, naming the first. */
int schema_check(const cJSON *object, const struct field *fields, struct error *error);

/* The same for formats that others extend: unknown members and nulls pass. */
int schema_check_known(const cJSON *object, const struct field *fields, struct error *error);

#endif
