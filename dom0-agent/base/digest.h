/* SHA-256 digests, in the form "sha256:" and 64 hexadecimal digits. */
#ifndef ALCOVE_BASE_DIGEST_H
#define ALCOVE_BASE_DIGEST_H

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_HEX_LENGTH 64

struct digest {
	char text[sizeof(DIGEST_PREFIX) + DIGEST_HEX_LENGTH];
};

/* What passes is safe to use in a path or a URL. */
int digest_parse(const char *text, struct digest *digest, struct error *error);
const char *digest_hex(const struct digest *digest);
bool digest_equals(const struct digest *one, const struct digest *other);
struct digest digest_of(const void *data, size_t length);

/* Fails with EBADMSG. */
int digest_expect(const struct digest *expected, const struct digest *actual, struct error *error);

#define scoped_hasher __attribute__((cleanup(hasher_release)))

struct hasher {
	EVP_MD_CTX *context;
};

/* Starts a zeroed hasher, or starts a used one afresh. */
void hasher_start(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *data, size_t length);
struct digest hasher_finish(struct hasher *hasher);
void hasher_release(struct hasher *hasher);

#endif
