/* Reads lines of any bytes from a descriptor, in bounded memory. */
#ifndef ALCOVE_BASE_LINE_READER_H
#define ALCOVE_BASE_LINE_READER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/byte_queue.h"
#include "base/error.h"

/* A longer line comes in pieces. */
#define LINE_READER_MAX_BYTES (1 << 20)

#define scoped_line_reader __attribute__((cleanup(line_reader_release)))

/* Set the first two, and zero the rest. */
struct line_reader {
	int fd;
	uint64_t left_bytes;	   /* how much more of it may be read */
	struct byte_queue pending; /* may start with what was read from it already */
	/* The latest line, without its newline and with a NUL after it. */
	char *line;
	size_t length;
	bool has_newline;
};

/* Returns 1 with a line, 0 at the end, or -1. */
int line_reader_next(struct line_reader *reader, struct error *error);

/* Leaves the descriptor open. */
void line_reader_release(struct line_reader *reader);

#endif
