/*
 * Docker's --filter KEY=VALUE. An item must match every key, and of one key's values any, except
 * that it needs all the labels. "label!" turns away what has all of its labels.
 *
 * An item is judged by its facts: an object with a string, or an array of them, under each key. But
 * "labels" is an object, and the kinds that compare times look at "created_ms".
 */
#ifndef ALCOVE_CLI_FORMAT_FILTER_H
#define ALCOVE_CLI_FORMAT_FILTER_H

#include <regex.h>

#include "base/array.h"
#include "base/json.h"
#include "policy/port_range.h"

#define scoped_filter __attribute__((cleanup(filter_release)))

enum filter_kind {
	FILTER_EXACT,
	FILTER_PREFIX,
	FILTER_REGEX,
	FILTER_GLOB,
	FILTER_BOOL, /* the fact is "true" or "false" */
	FILTER_INTEGER,
	FILTER_PORTS,
	FILTER_LABEL,
	FILTER_NOT_LABEL,
	FILTER_BEFORE, /* a moment, unless the key resolves it */
	FILTER_AFTER,
};

/* A table ends with a key that has no name. */
struct filter_key {
	const char *name;
	enum filter_kind kind;
	const char *choices; /* with ", " between them; NULL allows any */
	/* Turns the name of a zone or an image into what is compared, to be freed; or gives NULL.
	 */
	char *(*resolve)(const char *value, struct error *error);
};

struct filter_term {
	const struct filter_key *key;
	char *value;
	int64_t time_ms;
	struct port_range ports;
	regex_t *regex;
};

/* Starts zeroed, and then matches everything. */
struct filter {
	LIST_OF(struct filter_term) terms;
};

/* Adds one, or the strings under "filters" in a verb's options. An error names its column. */
int filter_add(struct filter *filter, const struct filter_key *keys, const char *text,
	       struct error *error);
int filter_open(struct filter *filter, const struct filter_key *keys, const cJSON *options,
		struct error *error);
void filter_release(struct filter *filter);

bool filter_has(const struct filter *filter, const char *name);
bool filter_matches(const struct filter *filter, const cJSON *facts);

/* Deletes the items that do not match. */
void filter_apply(const struct filter *filter, cJSON *items,
		  cJSON *(*make_facts)(const cJSON *item));

#endif
