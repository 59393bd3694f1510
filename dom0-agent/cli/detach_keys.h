/* Finds, in what is typed, the keys that leave a zone's terminal. */
#ifndef ALCOVE_CLI_DETACH_KEYS_H
#define ALCOVE_CLI_DETACH_KEYS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define DETACH_KEYS_DEFAULT "ctrl-p,ctrl-q"
#define DETACH_KEYS_MAX 16

struct detach_keys {
	char sequence[DETACH_KEYS_MAX];
	size_t length; /* 0: there is no way to detach */
	size_t matched;
};

/* Docker's notation: characters and "ctrl-X", between commas. */
int detach_keys_parse(const char *text, struct detach_keys *keys, struct error *error);

/*
 * Copies input to output, which needs room for DETACH_KEYS_MAX more bytes, holding back what may be
 * the start of the sequence. Stops once the sequence is complete. Returns the bytes put out.
 */
size_t detach_keys_filter(struct detach_keys *keys, const char *input, size_t length, char *output);

bool detach_keys_are_complete(const struct detach_keys *keys);

#endif
