/* One request and its answer. This is where a request is judged, and gets its secrets. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_EXCHANGE_H
#define ALCOVE_GATEWAY_INTERCEPTOR_EXCHANGE_H

#include "gateway/interceptor/answer.h"
#include "gateway/interceptor/session.h"

/* Of the bodies that heads wait for: each, and those of all of the zone's requests together. */
#define EXCHANGE_MAX_HELD_BYTES (32 << 20)
#define EXCHANGE_MAX_ALL_HELD_BYTES (64 << 20)

struct exchange {
	LIST_ENTRY(exchange) link;
	struct session *session;
	char *method, *path; /* once it is admitted; no path if only a whole host can allow it */
	struct grant_uses *secrets[GATEWAY_MAX_GRANTS]; /* those that it used, then NULL */
	char *signer;	  /* the name of the AWS key that is to sign it, or NULL */
	bool awaits_body; /* its head cannot be sealed before the whole body is here */
	size_t held_bytes;
	struct answer answer;
};

void exchange_begin(struct exchange *exchange, struct session *session);

/* If one of these three returns false, the answer is a refusal instead. This judges the head. */
bool exchange_admit(struct exchange *exchange, struct fields *head, bool has_body);

/* While it awaits its body: says how much of that the protocol now holds. */
bool exchange_hold(struct exchange *exchange, size_t bytes);

/* Makes the head fit to be sent on, so nothing may change it after this. */
bool exchange_seal(struct exchange *exchange, struct fields *head, const struct byte_queue *body);

/* Counts a request that HTTP forbids, and refuses it. */
void exchange_reject(struct exchange *exchange, const char *problem);

/* Drops what a server might take as if it had been in the head. */
void exchange_vet_trailers(const struct exchange *exchange, struct fields *trailers);

/* Whether the rule and the secrets that admitted it still hold. */
bool exchange_is_still_allowed(const struct exchange *exchange);

void exchange_end(struct exchange *exchange);

#endif
