#include "base/guarded_stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/printable.h"
#include "base/scope.h"

struct guard {
	int fd;
	/* The start of a character or of a line end, whose rest may come with the next write. */
	char held[3];
	size_t held_bytes;
};

static FILE *bare_stderr;

/* As printable_next(). A carriage return by itself would let text hide what came before it. */
static size_t next_piece(const char *bytes, size_t length, char *escape)
{
	*escape = '\0';
	if (*bytes == '\n' || *bytes == '\t')
		return 1;
	if (*bytes == '\r' && (length == 1 || bytes[1] == '\n'))
		return length == 1 ? 0 : 2;
	return printable_next(bytes, length, escape);
}

static ssize_t write_guarded(void *cookie, const char *bytes, size_t length)
{
	struct guard *guard = cookie;
	size_t left = guard->held_bytes + length;
	scoped_memory char *text = memory_resize(NULL, left * (1 + PRINTABLE_ESCAPE_BYTES) + 1);
	char *shown = text + left, *end = shown, *next = text;
	char escape[PRINTABLE_ESCAPE_BYTES + 1];

	memcpy(mempcpy(text, guard->held, guard->held_bytes), bytes, length);
	for (size_t count; left && (count = next_piece(next, left, escape)); left -= count) {
		end = *escape ? stpcpy(end, escape) : mempcpy(end, next, count);
		next += count;
	}
	memcpy(guard->held, next, left);
	guard->held_bytes = left;
	return file_write_fd(guard->fd, shown, (size_t)(end - shown)) ? 0 : (ssize_t)length;
}

static int close_guarded(void *cookie)
{
	free(cookie);
	return 0;
}

FILE *guarded_stream_open(int fd)
{
	struct guard *guard = memory_zeroed(sizeof(*guard));
	FILE *stream = fopencookie(
		guard, "w",
		(cookie_io_functions_t){.write = write_guarded, .close = close_guarded});

	if (!stream)
		abort();
	guard->fd = fd;
	return stream;
}

void guarded_stream_replace_standard(void)
{
	bare_stderr = stderr;
	stdout = guarded_stream_open(STDOUT_FILENO);
	stderr = guarded_stream_open(STDERR_FILENO);
	(void)setvbuf(stdout, NULL, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, 0);
	(void)setvbuf(stderr, NULL, _IONBF, 0);
}

FILE *guarded_stream_bare_stderr(void)
{
	return bare_stderr ?: stderr;
}
