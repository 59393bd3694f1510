/*
 * Checks a JSON object against a table, so that the code after it can trust every member. A row
 * with INTO() also says where its value goes in a struct, and takes its type from that member, so
 * that the table and the struct cannot disagree.
 */
#ifndef ALCOVE_BASE_SCHEMA_H
#define ALCOVE_BASE_SCHEMA_H

#include "base/array.h"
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
	/* With this, a uint64_t is written as a string. If it has a max, it is a size. */
	int (*parse)(const char *text, uint64_t *value, struct error *error);
	double default_number; /* also for a bool. The default of choices is the first. */
	const char *default_text;
	size_t offset, item_bytes;
};

/* An item of a map starts with its key. This is one of a map of strings. */
struct pair {
	const char *key, *value;
};

/* A string with choices is kept as its place among them, in an enum. */
/* clang-format off */
#define FIELD_TYPE_OF(value) _Generic((value), bool: FIELD_BOOL, int64_t: FIELD_INTEGER, \
	uint64_t: FIELD_INTEGER, double: FIELD_NUMBER, const char *: FIELD_STRING, \
	unsigned int: FIELD_STRING, struct pair: FIELD_STRING, default: FIELD_OBJECT)
#define INTO_PLACE(holder, member, item) .type = FIELD_TYPE_OF(((holder *)0)->item), \
	.offset = offsetof(holder, member), .item_bytes = sizeof(typeof(((holder *)0)->item))
/* clang-format on */
/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name takes none. */
#define INTO(holder, member) INTO_PLACE(holder, member, member)
#define INTO_LIST(holder, member) INTO_PLACE(holder, member, member.each[0]), .shape = FIELD_LIST
#define INTO_MAP(holder, member) INTO_PLACE(holder, member, member.each[0]), .shape = FIELD_MAP
/* NOLINTEND(bugprone-macro-parentheses) */

/* Refuses unknown, repeated, missing and ill-typed members, naming the first. */
int schema_check(const cJSON *object, const struct field *fields, struct error *error);

/* The same for formats that others extend: unknown members and nulls pass. */
int schema_check_known(const cJSON *object, const struct field *fields, struct error *error);

/*
 * Fills a zeroed struct from an object that has passed its check, or with NULL from the defaults.
 * Strings, and objects that have no table, point into the JSON. A list that is absent has no
 * "each". The memory of the others joins *lists, which starts as NULL.
 */
void schema_decode(const cJSON *object, const struct field *fields, void *target, void **lists);
void schema_free_lists(void **lists);

#endif
