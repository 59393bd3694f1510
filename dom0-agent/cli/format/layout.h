/* Docker's --format: a template for each item, "table TEMPLATE", "table" or "json". */
#ifndef ALCOVE_CLI_FORMAT_LAYOUT_H
#define ALCOVE_CLI_FORMAT_LAYOUT_H

#include <stdio.h>

#include "cli/format/template.h"

#define scoped_layout __attribute__((cleanup(layout_release)))

/* A list of them ends with one that has no field. With no text, the field is a method. */
struct heading {
	const char *field, *text;
};

/* What a verb lists. */
struct listing {
	const struct heading *headings;
	const char *table; /* the template that "table" stands for */
	/* Docker's fields, from what the agent said. is_whole is --no-trunc. */
	cJSON *(*make_row)(const cJSON *item, bool is_whole);
};

/* Starts zeroed. */
struct layout {
	struct template *template; /* NULL if no format was given */
	const struct listing *listing;
	bool is_table, is_whole;
	struct byte_queue headings;
};

/*
 * Takes "format" and "no_trunc" from a verb's options. With no listing, it is for a verb that
 * describes single things, and so has no tables. An unknown field of a listing fails here already.
 */
int layout_open(struct layout *layout, const cJSON *options, const struct listing *listing,
		struct error *error);
void layout_release(struct layout *layout);

/* For a listing: the item and those that follow it. After a failure it has printed nothing. */
int layout_print_all(const struct layout *layout, const cJSON *item, FILE *stream,
		     struct error *error);

/* For a single thing, which has Docker's fields already. */
int layout_print(const struct layout *layout, const cJSON *fields, FILE *stream,
		 struct error *error);

#endif
