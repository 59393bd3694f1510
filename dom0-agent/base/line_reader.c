#include "base/line_reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/scope.h"

#define CHUNK_BYTES 32768

static int take(struct line_reader *reader, size_t length, bool has_newline)
{
	reader->line = memory_resize(reader->line, length + 1);
	memcpy(reader->line, byte_queue_front(&reader->pending), length);
	reader->line[length] = '\0';
	reader->length = length;
	reader->has_newline = has_newline;
	byte_queue_drop(&reader->pending, length + has_newline);
	return 1;
}

int line_reader_next(struct line_reader *reader, struct error *error)
{
	struct byte_queue *pending = &reader->pending;
	char chunk[CHUNK_BYTES];

	for (;;) {
		const char *end = pending->length
					  ? memchr(byte_queue_front(pending), '\n', pending->length)
					  : NULL;

		if (end)
			return take(reader, (size_t)(end - byte_queue_front(pending)), true);
		if (pending->length >= LINE_READER_MAX_BYTES)
			return take(reader, LINE_READER_MAX_BYTES, false);

		ssize_t count = TEMP_FAILURE_RETRY(
			read(reader->fd, chunk, MIN(sizeof(chunk), reader->left_bytes)));

		if (count < 0)
			return error_set(error, errno, "%s", strerror(errno));
		if (!count)
			return pending->length ? take(reader, pending->length, false) : 0;
		reader->left_bytes -= (uint64_t)count;
		byte_queue_append(pending, chunk, (size_t)count);
	}
}

void line_reader_release(struct line_reader *reader)
{
	byte_queue_clear(&reader->pending);
	free(reader->line);
}
