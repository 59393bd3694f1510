/*
 * Go's text/template, as Docker's --format has it, over JSON values. Left out are define, template,
 * block, break and continue, character constants, and the functions that escape for the web.
 *
 * Every error names its place in the text. Nesting, work and memory are all bounded.
 */
#ifndef ALCOVE_CLI_FORMAT_TEMPLATE_H
#define ALCOVE_CLI_FORMAT_TEMPLATE_H

#include "base/byte_queue.h"
#include "cli/format/value.h"

#define scoped_template __attribute__((cleanup(template_release)))

struct template;

/* Passes over the bytes before start. With has_escapes, \t and \n count outside actions too. */
struct template *template_parse(const char *text, size_t start, bool has_escapes,
				struct error *error);
void template_release(struct template **template);

/* Appends to the output. The error's code is ENOENT for a field or a variable that is not there. */
int template_run(const struct template *template, const cJSON *root, struct byte_queue *output,
		 struct error *error);

/* The same for a table's headings, which functions such as upper and truncate leave as they are. */
int template_run_headings(const struct template *template, const cJSON *headings,
			  struct byte_queue *output, struct error *error);

#endif
