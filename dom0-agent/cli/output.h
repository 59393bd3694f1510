/* A workload's output, on the CLI's own standard streams. Unlike stdio's, these bytes pass as they
 * are. */
#ifndef ALCOVE_CLI_OUTPUT_H
#define ALCOVE_CLI_OUTPUT_H

#include <sys/types.h>

#include "base/error.h"
#include "protocol/stream.h"

/* Writes all of it, even if another process has made the descriptor non-blocking. */
int output_write(enum stream_type stream, const char *bytes, size_t length, struct error *error);

/* Like read() on standard input, but it waits even if that does not block. */
ssize_t input_read(char *bytes, size_t length);

#endif
