/*
 * Text that cannot steer a terminal. Control characters, controls of the direction of text, and
 * bytes that are not UTF-8 are written as \uXXXX, which in a JSON string means the same character.
 */
#ifndef ALCOVE_BASE_PRINTABLE_H
#define ALCOVE_BASE_PRINTABLE_H

#include <stddef.h>

#define PRINTABLE_ESCAPE_BYTES 6

/*
 * Looks at the start of some bytes. Returns how many make the first character, or 0 if they end in
 * the middle of it. Leaves escape empty if it can be shown as it is.
 */
size_t printable_next(const char *bytes, size_t length, char escape[PRINTABLE_ESCAPE_BYTES + 1]);

/* Copies as much as fits, as one line: tabs and newlines are escaped too. */
void printable_copy(char *to, size_t capacity, const char *text);

#endif
