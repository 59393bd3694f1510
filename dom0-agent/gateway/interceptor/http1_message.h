/*
 * Reads and writes HTTP/1 messages. Nothing is passed on as it came: what is written is made anew
 * from what was understood, so the two sides cannot disagree on where a message ends.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_HTTP1_MESSAGE_H
#define ALCOVE_GATEWAY_INTERCEPTOR_HTTP1_MESSAGE_H

#include "gateway/interceptor/answer.h"
#include "protocol/http_scanner.h"

struct http1_reader {
	/* The head lacks Connection, Keep-Alive and Transfer-Encoding. These stand for them. */
	struct fields head;
	bool is_chunked, keeps_alive, is_upgrade, is_version_1_0;
	struct byte_queue body;
	struct fields trailers;
	bool has_head, is_complete;

	const struct answer *answer; /* NULL when reading a request */
	struct http_scanner scanner;
};

enum http1_event {
	HTTP1_NOTHING, /* but perhaps more of the body */
	HTTP1_HEAD,
	HTTP1_END,
	HTTP1_MALFORMED,
};

/* For each message. The reader starts zeroed. */
void http1_reader_reset(struct http1_reader *reader, const struct answer *answer);
void http1_reader_clear(struct http1_reader *reader);

/* Takes from the queue up to the next event. An empty queue stands for the connection's end. */
enum http1_event http1_read(struct http1_reader *reader, struct byte_queue *in);

void http1_write_head(const struct fields *head, struct byte_queue *out);

/* Empties the body. */
void http1_write_body(struct byte_queue *body, bool is_chunked, struct byte_queue *out);
void http1_write_last_chunk(const struct fields *trailers, struct byte_queue *out);

#endif
