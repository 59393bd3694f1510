/*
 * Puts *** where a text seems to have a credential, by its name, its place or its looks. These
 * depend on nothing but their arguments, and take time in proportion to their length.
 */
#ifndef ALCOVE_AGENT_AUDIT_MASK_H
#define ALCOVE_AGENT_AUDIT_MASK_H

#include "base/json.h"

#define MASK "***"

/* For a shell's line, a URL or a message. Returns a string to be freed. */
char *mask_text(const char *text);

/* For a program and its arguments. Returns an array as long as that one. */
cJSON *mask_words(const cJSON *words);

/* For a label or an annotation. Returns a string to be freed. */
char *mask_value(const char *name, const char *value);

#endif
