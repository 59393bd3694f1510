#include "base/digest.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"

#define PREFIX_LENGTH (sizeof(DIGEST_PREFIX) - 1)

int digest_parse(const char *text, struct digest *digest, struct error *error)
{
	if (strlen(text) != sizeof(digest->text) - 1 ||
	    strncmp(text, DIGEST_PREFIX, PREFIX_LENGTH) ||
	    strspn(text + PREFIX_LENGTH, HEX_DIGITS) != DIGEST_HEX_LENGTH)
		return error_set(error, EINVAL,
				 "'%.80s' is not 'sha256:' and 64 hexadecimal digits", text);
	memcpy(digest->text, text, sizeof(digest->text));
	return 0;
}

const char *digest_hex(const struct digest *digest)
{
	return digest->text + PREFIX_LENGTH;
}

bool digest_equals(const struct digest *one, const struct digest *other)
{
	return !strcmp(one->text, other->text);
}

struct digest digest_of(const void *data, size_t length)
{
	scoped_hasher struct hasher hasher = {0};

	hasher_start(&hasher);
	hasher_add(&hasher, data, length);
	return hasher_finish(&hasher);
}

int digest_expect(const struct digest *expected, const struct digest *actual, struct error *error)
{
	if (digest_equals(expected, actual))
		return 0;
	return error_set(error, EBADMSG, "it is damaged: its digest is %s, not %s", actual->text,
			 expected->text);
}

/* OpenSSL fails in these only when memory runs out. */
void hasher_start(struct hasher *hasher)
{
	if (!hasher->context)
		hasher->context = EVP_MD_CTX_new();
	if (!hasher->context || !EVP_DigestInit_ex(hasher->context, EVP_sha256(), NULL))
		abort();
}

void hasher_add(struct hasher *hasher, const void *data, size_t length)
{
	if (!EVP_DigestUpdate(hasher->context, data, length))
		abort();
}

struct digest hasher_finish(struct hasher *hasher)
{
	struct digest digest = {DIGEST_PREFIX};
	unsigned char bytes[DIGEST_HEX_LENGTH / 2];

	if (!EVP_DigestFinal_ex(hasher->context, bytes, NULL))
		abort();
	hex_encode(bytes, sizeof(bytes), digest.text + PREFIX_LENGTH);
	return digest;
}

void hasher_release(struct hasher *hasher)
{
	EVP_MD_CTX_free(hasher->context);
	hasher->context = NULL;
}
