/* One request and its answer. This is where a request is judged, and gets its secrets. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_EXCHANGE_H
#define ALCOVE_GATEWAY_INTERCEPTOR_EXCHANGE_H

#include "gateway/interceptor/answer.h"
#include "gateway/interceptor/session.h"

struct exchange {
	LIST_ENTRY(exchange) link;
	struct session *session;
	char *method, *path; /* once it is admitted; no path if only a whole host can allow it */
	struct grant_uses *secrets[GATEWAY_MAX_GRANTS]; /* those that it used, then NULL */
	struct answer answer;
};

void exchange_begin(struct exchange *exchange, struct session *session);

/* Makes the head fit to be sent on. If it returns false, the answer is a refusal instead. */
bool exchange_admit(struct exchange *exchange, struct fields *head);

/* Counts a request that HTTP forbids, and refuses it. */
void exchange_reject(struct exchange *exchange, const char *problem);

/* Drops what a server might take as if it had been in the head. */
void exchange_vet_trailers(const struct exchange *exchange, struct fields *trailers);

/* Whether the rule and the secrets that admitted it still hold. */
bool exchange_is_still_allowed(const struct exchange *exchange);

void exchange_end(struct exchange *exchange);

#endif
