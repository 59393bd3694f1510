/* What credentials, and the names that they go by, look like. No text here needs a NUL after it. */
#ifndef ALCOVE_AGENT_AUDIT_CREDENTIAL_H
#define ALCOVE_AGENT_AUDIT_CREDENTIAL_H

#include <stdbool.h>
#include <stddef.h>

struct span {
	const char *text;
	size_t length;
};

/* Whether it is one of the words in a list with blanks between them, in either case. */
bool span_is_among(struct span span, const char *words);

/* As in DB_PASSWORD, --api-key and authToken, but not --key-file or max_tokens. */
bool credential_is_named_by(struct span name);

/* As in sandbox-id and GIT_COMMIT, whose values look random and are no secret. */
bool credential_is_ruled_out_by(struct span name);

/* The length of the issuer's prefix, as in ghp_, if the word is such a token; or 0. */
size_t credential_prefix_length(struct span word);

/* Whether it is long, and goes between digits and cases too often for language. */
bool credential_looks_random(struct span word);

enum credential_option {
	OPTION_HARMLESS,
	OPTION_ATTACHED, /* -pPASSWORD */
	OPTION_PASSWORD, /* that, or -p PASSWORD */
	OPTION_LOGIN,	 /* -u USER:PASSWORD */
};

/* Returns a handle for a program or a verb that has options of its own for credentials, or 0. */
int credential_find_program(struct span name);

/* option has its dashes. */
enum credential_option credential_classify_option(int program, struct span option);

#endif
