/*
 * Tokens that a host has handed to the zone, which it may send back although they are no
 * placeholders.
 *
 * That a host has said a word proves nothing: the zone can have it repeat or serve a key of the
 * zone's own. So a token counts only where a protocol has the host issue it, in the answer to a
 * request that leaves the zone no say in it.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_TOKENS_H
#define ALCOVE_GATEWAY_INTERCEPTOR_TOKENS_H

#include "base/byte_queue.h"
#include "gateway/broker/policy.h"
#include "gateway/interceptor/fields.h"

#define TOKENS_KEPT 8192 /* the oldest gives way */
#define TOKENS_MAX_ANSWER_BYTES (1 << 20)

/* Follows one exchange. Starts zeroed, and then learns nothing. */
struct token_watch {
	enum {
		TOKENS_NONE,
		TOKENS_OF_LFS,	    /* Git LFS's docs/api/batch.md */
		TOKENS_OF_REGISTRY, /* the distribution project's "Token Authentication" */
		TOKENS_OF_ENDPOINT, /* RFC 6749's client credentials grant, and its like */
	} kind;
	const struct destination *issuer;
	char *path;
	char secret[GRANT_NAME_BYTES]; /* that the request used, or empty */
	struct byte_queue body;
	unsigned int attempts;
};

/* For an admitted request. secret may be NULL, and issuer must outlive the watch. */
void tokens_watch(struct token_watch *watch, const struct destination *issuer,
		  const struct fields *head, bool has_body, const char *secret);

/* Whether it must be shown the request's body, which is then short. */
bool tokens_need_request_body(const struct token_watch *watch);
void tokens_see_request_body(struct token_watch *watch, const struct byte_queue *body);

/* A token counts as soon as the answer's JSON is whole, since a client may not wait for more. */
void tokens_see_answer_head(struct token_watch *watch, const struct fields *head);
void tokens_see_answer_body(struct token_watch *watch, const char *bytes, size_t length);

void tokens_end_watch(struct token_watch *watch);

/*
 * The text is a header's or a parameter's value. Returns NULL unless it was issued for that host,
 * and else the name of the secret that earned it, which may be empty.
 */
const char *tokens_find(const struct destination *destination, const char *text);

void tokens_forget_all(void);

#endif
