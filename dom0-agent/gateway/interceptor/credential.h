/* The value of a header that carries a key, and the place of a placeholder in it. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_CREDENTIAL_H
#define ALCOVE_GATEWAY_INTERCEPTOR_CREDENTIAL_H

#include "gateway/interceptor/scrubber.h"
#include "protocol/gateway.h"

enum credential_match {
	CREDENTIAL_OTHER,
	CREDENTIAL_MIXED, /* the placeholder, beside what could be another key */
	CREDENTIAL_PLAIN, /* [SCHEME ][NAME=]PLACEHOLDER, or Basic with it as the user or password
			   */
};

enum credential_match credential_match(const char *text, const char *placeholder);

/*
 * Returns the text, which must match, with the secret in it; to be freed. If that took an encoding,
 * the scrubber learns to undo it.
 */
char *credential_fill(const char *text, const struct grant *grant, struct scrubber *scrubber);

/* Whether well-known services take a key from a header of this name. */
bool credential_is_usual_header(const char *name);

/* The same for a parameter of a query. Both are decoded; header is the secret's own. */
bool credential_is_key_parameter(const char *name, const char *value, const char *header);

#endif
