#include "cli/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/printable.h"

#define GAP 3
#define MAX_CELL_BYTES 512

static size_t count_characters(const char *utf8)
{
	size_t count = 0;

	for (; *utf8; utf8++)
		count += (*utf8 & 0xc0) != 0x80;
	return count;
}

struct table table_with_headings(const char *const *headings)
{
	struct table table = {0};

	while (headings[table.columns])
		table.columns++;
	for (size_t i = 0; i < table.columns; i++)
		table_add(&table, "%s", headings[i]);
	return table;
}

void table_add(struct table *table, const char *format, ...)
{
	size_t *width = &table->widths[table->cell_count % table->columns];
	char raw[MAX_CELL_BYTES], text[MAX_CELL_BYTES];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	printable_copy(text, sizeof(text), raw);
	*width = MAX(*width, count_characters(text));
	table->cells = memory_resize(table->cells, (table->cell_count + 1) * sizeof(char *));
	table->cells[table->cell_count++] = memory_printf("%s", text);
}

void table_finish(struct table *table, FILE *stream)
{
	for (size_t i = 0; i < table->cell_count; i++) {
		size_t column = i % table->columns;
		size_t padding = table->widths[column] - count_characters(table->cells[i]) + GAP;

		if (column + 1 == table->columns)
			(void)fprintf(stream, "%s\n", table->cells[i]);
		else
			(void)fprintf(stream, "%s%*s", table->cells[i], (int)padding, "");
		free(table->cells[i]);
	}
	free(table->cells);
	*table = (struct table){0};
}
