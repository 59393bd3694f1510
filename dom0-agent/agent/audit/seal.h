/*
 * A seal is a signed line which says that records first to last exist, and what the last one's
 * digest is. Since the records are chained, one Ed25519 signature covers them all.
 */
#ifndef ALCOVE_AGENT_AUDIT_SEAL_H
#define ALCOVE_AGENT_AUDIT_SEAL_H

#include <openssl/evp.h>

#include "agent/audit/record.h"
#include "base/timestamp.h"

#define SEAL_SIGNATURE_DIGITS 128
#define scoped_seal_key __attribute__((cleanup(seal_release_key)))

struct seal {
	uint64_t first;
	struct link last;
	struct timestamp_text time; /* set by seal_parse() alone */
};

/* Returns the line with its newline, to be freed, or NULL. */
char *seal_sign(EVP_PKEY *key, const struct seal *seal, struct error *error);

/* Whether the line has a seal's form. Only seal_is_genuine() says whether to believe it. */
bool seal_parse(const char *line, struct seal *seal);
bool seal_is_genuine(EVP_PKEY *key, const char *line, size_t length);

/* For what else the key signs, which must not begin as a seal does. The digits are hexadecimal. */
int seal_sign_text(EVP_PKEY *key, const char *text, char digits[SEAL_SIGNATURE_DIGITS + 1],
		   struct error *error);
bool seal_is_signed(EVP_PKEY *key, const char *text, size_t length, const char *digits);

/* These return NULL on failure. Keys are in PEM, and the text is to be freed. */
EVP_PKEY *seal_make_key(struct error *error);
EVP_PKEY *seal_parse_key(const char *text, bool is_private, struct error *error);
char *seal_format_key(EVP_PKEY *key, bool is_private, struct error *error);

static inline void seal_release_key(EVP_PKEY **key)
{
	EVP_PKEY_free(*key);
}

#endif
