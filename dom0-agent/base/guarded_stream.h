/*
 * Streams that make all that is written to them printable (printable.h), but for tabs and line
 * ends. Whatever a program prints through stdio is then safe, wherever it came from.
 */
#ifndef ALCOVE_BASE_GUARDED_STREAM_H
#define ALCOVE_BASE_GUARDED_STREAM_H

#include <stdio.h>

/* Closing the stream leaves the descriptor open. */
FILE *guarded_stream_open(int fd);

/* Replaces stdout and stderr, until the program exits. Their descriptors stay as they are. */
void guarded_stream_replace_standard(void);

/* The real stderr, for the program's own escape sequences. */
FILE *guarded_stream_bare_stderr(void);

#endif
