/*
 * The standard streams of the CLI itself, and the terminal that they may be. A workload's bytes go
 * through here and not through stdio, which would make them printable.
 */
#ifndef ALCOVE_CLI_TERMINAL_H
#define ALCOVE_CLI_TERMINAL_H

#include <alcove/init.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "protocol/stream.h"

/* Returns false if no standard stream is a terminal. */
bool terminal_read_window(struct alcove_window *window);

/* Passes every key on standard input through, until terminal_restore(). */
void terminal_make_raw(void);
void terminal_restore(void);

/* Writes all of it, even if another process has made the descriptor non-blocking. */
int output_write(enum stream_type stream, const char *bytes, size_t length, struct error *error);

/* Has that drop all that is meant for the stream. */
void output_mute(enum stream_type stream);

/* Like read() on standard input, but it waits even if that does not block. */
ssize_t input_read(char *bytes, size_t length);

#endif
