/* The keys in a request that is being admitted: the zone's own are refused, and secrets go in. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_KEYS_H
#define ALCOVE_GATEWAY_INTERCEPTOR_KEYS_H

#include "gateway/broker/broker.h"
#include "gateway/interceptor/answer.h"

#define GRANTS_FOREACH(grant)                                                                      \
	for (const struct grant *(grant) = broker.settings.grants.each;                            \
	     (grant) < broker.settings.grants.each + broker.settings.grants.count; (grant)++)

struct admission {
	const struct destination *destination;
	struct fields *head;
	struct answer *answer;
	int64_t now_ms;
	const char *summary; /* for the record */

	bool is_used[GATEWAY_MAX_GRANTS];
	const struct grant *signer; /* the AWS key with which it is yet to be signed, or NULL */
};

/* If it returns false, the answer is a refusal. Else that has learned what to hide. */
bool keys_admit(struct admission *admission);

/* Then this. It refuses too, if the gateway of a fork has just taken a budget's last request. */
bool keys_count_uses(struct admission *admission);

/* The secret that a key in this header would compete with, or NULL. */
const struct grant *keys_find_rival(const struct destination *destination, const char *header);

/* NULL unless the zone has that secret for that host. */
const struct grant *keys_find_grant(const struct destination *destination, const char *name);

#endif
