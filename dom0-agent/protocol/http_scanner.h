/*
 * Reads one HTTP/1 message, a line or a run of the body at a time. The grammar and the framing are
 * llhttp's, or http-parser's on Debian 12. Lines are judged and split here, so that what the two
 * would treat differently reaches neither.
 */
#ifndef ALCOVE_PROTOCOL_HTTP_SCANNER_H
#define ALCOVE_PROTOCOL_HTTP_SCANNER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/byte_queue.h"

/* Of a head, or of the lines between two chunks or after the last. */
#define HTTP_MAX_LINES_BYTES (80 << 10)

enum http_part {
	HTTP_PART_NONE,
	HTTP_PART_FIRST_LINE, /* the value is a request's target, or an answer's reason */
	HTTP_PART_FIELD,      /* a trailer, if there is a head already */
	HTTP_PART_END_OF_HEAD,
	HTTP_PART_BODY, /* the bytes that were taken */
	HTTP_PART_MALFORMED,
};

/* Starts zeroed. */
struct http_scanner {
	/* The caller's. Whether an answer lacks a body may be said once its status is known. */
	bool is_answer, lacks_body;

	bool has_begun, has_head, is_complete;
	/* Of the latest part, until the next call. They end with a NUL. */
	const char *name, *value;
	/* From the first line on. */
	const char *method;
	unsigned int status, major, minor;
	/* From the end of the head on. */
	bool is_chunked, has_length, keeps_alive, is_upgrade;

	struct http_library *library;
	struct byte_queue line;
	size_t lines_bytes, codings;
	uint64_t body_left;
	bool has_first_line, follows_chunk, is_in_trailers, ends_with_connection;
};

/*
 * Takes at least one byte, and none past the end of a part. No bytes stand for the connection's
 * end. Not to be called again once the message is complete or malformed.
 */
enum http_part http_scan(struct http_scanner *scanner, const char *bytes, size_t length,
			 size_t *taken);

/* Leaves it zeroed. */
void http_scanner_clear(struct http_scanner *scanner);

#endif
