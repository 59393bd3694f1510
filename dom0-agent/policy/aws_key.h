/* An AWS key as the value of a secret: ID:SECRET, or ID:SECRET:TOKEN for a session's. */
#ifndef ALCOVE_POLICY_AWS_KEY_H
#define ALCOVE_POLICY_AWS_KEY_H

#include <stdbool.h>

#define scoped_aws_key __attribute__((cleanup(aws_key_forget)))

struct aws_key {
	char *id;
	const char *secret, *token; /* the last may be NULL */
	unsigned int length;
};

/* The key is to be forgotten even if this fails. */
bool aws_key_parse(const char *text, struct aws_key *key);
void aws_key_forget(struct aws_key *key);

/* Whether it begins with an id that AWS itself gave out, and not a store that speaks like S3. */
bool aws_key_is_evident(const char *text);

#endif
