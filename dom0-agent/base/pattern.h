/* Checks of spelling, for names that are easier to read as a pattern than as a loop. */
#ifndef ALCOVE_BASE_PATTERN_H
#define ALCOVE_BASE_PATTERN_H

#include <stdbool.h>

/* The pattern is an extended regular expression from the source, never from outside. */
bool pattern_matches(const char *pattern, const char *text);

#endif
