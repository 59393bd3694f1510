/* Aligned columns. Each cell is made one printable line. */
#ifndef ALCOVE_CLI_TABLE_H
#define ALCOVE_CLI_TABLE_H

#include <stdio.h>

#define TABLE_MAX_COLUMNS 16

/* Set columns and zero the rest. */
struct table {
	size_t columns;
	size_t widths[TABLE_MAX_COLUMNS];
	char **cells;
	size_t cell_count;
};

/* Starts a table with a row of headings, which ends with NULL. */
struct table table_with_headings(const char *const *headings);

/* Adds the next cell; rows follow each other. */
void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the table and frees its cells. */
void table_finish(struct table *table, FILE *stream);

#endif
