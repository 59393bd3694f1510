/* The start and the end of a command's output, in bounded memory. */
#ifndef ALCOVE_CLI_MCP_EXCERPT_H
#define ALCOVE_CLI_MCP_EXCERPT_H

#include <stdint.h>
#include <stdio.h>

#include "base/byte_queue.h"

#define EXCERPT_HALF_BYTES ((size_t)16384)

/* Starts zeroed. */
struct excerpt {
	struct byte_queue head, tail;
	uint64_t total_bytes;
};

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t length);

/* Says how much is missing between the two. A NUL, which no string here can hold, becomes U+FFFD.
 */
void excerpt_print(const struct excerpt *excerpt, FILE *text);

/* The same, with a newline at the end if it has none. */
void excerpt_print_lines(const struct excerpt *excerpt, FILE *text);

void excerpt_release(struct excerpt *excerpt);

#endif
