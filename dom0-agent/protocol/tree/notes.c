#include "protocol/tree/notes.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/printable.h"

#define TALLY " more things were not kept"

void tree_note(struct tree_notes *notes, const char *format, ...)
{
	char text[TREE_NOTE_BYTES];
	va_list arguments;

	if (notes->count++ >= TREE_NOTES_MAX_LINES)
		return;
	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	printable_copy(notes->lines[notes->count - 1], TREE_NOTE_BYTES, text);
}

void tree_notes_print(const struct tree_notes *notes, const char *prefix, FILE *stream)
{
	for (size_t i = 0; i < notes->count && i < TREE_NOTES_MAX_LINES; i++)
		(void)fprintf(stream, "%s%s\n", prefix, notes->lines[i]);
	if (notes->count > TREE_NOTES_MAX_LINES)
		(void)fprintf(stream, "%s%zu" TALLY "\n", prefix,
			      notes->count - TREE_NOTES_MAX_LINES);
}

void tree_notes_take(struct tree_notes *notes, char *printed)
{
	while (printed && *printed) {
		char *line = strsep(&printed, "\n"), *rest;
		unsigned long more = strtoul(line, &rest, 10);

		if (notes->count >= TREE_NOTES_MAX_LINES && !strcmp(rest, TALLY))
			notes->count += MIN(more, UINT_MAX);
		else
			tree_note(notes, "%s", line);
	}
}
