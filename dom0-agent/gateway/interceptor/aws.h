/*
 * Requests that an AWS SDK has signed with a placeholder for its key. The gateway signs them anew,
 * so the secret half of the key goes nowhere.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_AWS_H
#define ALCOVE_GATEWAY_INTERCEPTOR_AWS_H

#include "gateway/interceptor/answer.h"
#include "protocol/gateway.h"

/* Whether its Authorization or its query names the placeholder as the key that signed it. */
bool aws_is_signed_with(const struct fields *head, const char *placeholder);

/* For such a request: what keeps it from being signed anew, or NULL. */
const char *aws_find_obstacle(const struct fields *head, const char *placeholder);

/* Whether the client left it to the server to hash the body, so that signing must wait for it. */
bool aws_needs_body(const struct fields *head);

/* There must be no obstacle. The answer learns to hide what was added. */
void aws_sign(struct fields *head, const struct grant *grant, const struct byte_queue *body,
	      struct answer *answer, int64_t now_ms);

void aws_hide_key(const struct grant *grant, struct scrubber *scrubber);

#endif
