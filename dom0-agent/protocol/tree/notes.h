/* What a copy could not keep. It is told at the end, so that a busy stream cannot hold it up. */
#ifndef ALCOVE_PROTOCOL_TREE_NOTES_H
#define ALCOVE_PROTOCOL_TREE_NOTES_H

#include <stdio.h>

#define TREE_NOTES_MAX_LINES 20
#define TREE_NOTE_BYTES 512

/* Starts zeroed. */
struct tree_notes {
	size_t count; /* it goes on past the lines that are kept */
	char lines[TREE_NOTES_MAX_LINES][TREE_NOTE_BYTES];
};

void tree_note(struct tree_notes *notes, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Prints a line for each, and a last one that counts the rest. */
void tree_notes_print(const struct tree_notes *notes, const char *prefix, FILE *stream);

/* Adds those that the other side printed with no prefix. The text is cut up. */
void tree_notes_take(struct tree_notes *notes, char *printed);

#endif
