/* A zone's processes, in the columns that ps would print. */
#ifndef ALCOVE_CLI_VIEWS_PROCESSES_H
#define ALCOVE_CLI_VIEWS_PROCESSES_H

#include "base/error.h"
#include "cli/table.h"

struct process_column;

struct process_table {
	const struct process_column *columns[TABLE_MAX_COLUMNS];
	struct table table;
};

/* Takes the options of ps that choose columns: -ef, aux, or -o and a list. words ends with NULL. */
int process_table_open(struct process_table *processes, char *const *words, struct error *error);

/* Takes a line of ALCOVE_SPEC_SURVEY's, which may hold anything, and cuts it up. */
void process_table_add(struct process_table *processes, char *line);

#endif
