/* What the zone gets for one request: the server's answer without secrets, or a refusal. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_ANSWER_H
#define ALCOVE_GATEWAY_INTERCEPTOR_ANSWER_H

#include "gateway/interceptor/fields.h"
#include "gateway/interceptor/framing.h"
#include "gateway/interceptor/tokens.h"

/* Starts zeroed. The request sets the first group, and the protocol takes from the second. */
struct answer {
	struct scrubber scrubber;
	bool is_to_head_request;
	/* The host's keys only sign, so a success may come as it was stored, as S3's objects do. */
	bool may_be_stored_compressed;
	char *hidden_in_errors; /* or NULL; a text with blanks, which would slow other answers */
	struct token_watch tokens;

	bool has_head; /* which may be some time after the server's has come */
	struct fields head;
	struct byte_queue body;
	bool is_complete;
	struct fields trailers;

	enum {
		ANSWER_AWAITED,
		ANSWER_UNCHANGED,
		ANSWER_GATHERED, /* short enough to wait for, so that its length can change */
		ANSWER_LONG,	 /* keeps its length */
		ANSWER_OPEN_ENDED,
		ANSWER_GRPC,
		ANSWER_WEBSOCKET,
		ANSWER_REFUSAL,
	} kind;
	struct framing framing;
};

unsigned int answer_status(const struct fields *head);
bool answer_has_body(const struct answer *answer, unsigned int status);

/* For an interim head, which the protocol passes on by itself. */
void answer_clean_fields(const struct answer *answer, struct fields *fields);

/* These take over the fields. After a refusal, which the first may make, they do nothing. */
void answer_begin(struct answer *answer, struct fields *head);
void answer_end(struct answer *answer, struct fields *trailers);

/* False if the rest cannot be passed on. */
bool answer_feed(struct answer *answer, const char *bytes, size_t length);

/* Replaces all that has come, so the zone must have had none of it. */
void answer_refuse(struct answer *answer, unsigned int status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Whether it keeps back a stream's last word, which answer_release() would let go. */
bool answer_is_holding(const struct answer *answer);
void answer_release(struct answer *answer);

void answer_clear(struct answer *answer);

#endif
