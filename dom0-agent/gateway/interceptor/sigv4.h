/*
 * AWS's Signature Version 4, as "Create a signed AWS API request" in the IAM User Guide has it.
 *
 * No library of Debian 12's signs a request that it does not also send: libcurl's signer is part of
 * a transfer, libs3 speaks only to S3, and aws-c-auth comes only inside a Python module.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_SIGV4_H
#define ALCOVE_GATEWAY_INTERCEPTOR_SIGV4_H

#include <time.h>

#include "gateway/interceptor/fields.h"
#include "policy/aws_key.h"

#define SIGV4_SCHEME "AWS4-HMAC-SHA256"
#define SIGV4_MAX_NAMES_BYTES 8192

/* What a client's Authorization says, but for its date and its signature. */
struct sigv4_claim {
	char key_id[129], region[65], service[65];
	char names[SIGV4_MAX_NAMES_BYTES + 1]; /* of the signed headers, with ';' between them */
};

struct sigv4_signature {
	char text[65];
};

bool sigv4_read_claim(const char *authorization, struct sigv4_claim *claim);

/*
 * Replaces the head's date, session token and Authorization. It signs those, the host, and each
 * header that the claim names and the head still has.
 */
struct sigv4_signature sigv4_sign(struct fields *head, const struct sigv4_claim *claim,
				  const struct aws_key *key, const char *payload_hash, time_t now);

#endif
