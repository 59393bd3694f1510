/* The entries that a store has are copied as they are, and never read. */
#include "init/trust/java_store.h"

#include <endian.h>
#include <nettle/sha1.h>
#include <string.h>

#define BYTES(literal) ((struct span){(const uint8_t *)(literal), sizeof(literal) - 1})
#define NOTHING BYTES("")

/* JKS has no specification but OpenJDK's sun/security/provider/JavaKeyStore.java. */
#define JKS_MAGIC_AND_VERSION "\xfe\xed\xfe\xed\0\0\0\2"
#define JKS_DIGEST_PREFIX "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"
/* Its kind, alias, date and format. */
#define JKS_ENTRY_HEAD "\0\0\0\2\0\13alcove-zone\0\0\0\0\0\0\0\0\0\5X.509"

/* RFC 7292. */
#define PKCS12_VERSION "\2\1\3"
#define OID_DATA "\6\11\x2a\x86\x48\x86\xf7\x0d\1\7\1"
#define OID_CERTIFICATE_BAG "\6\13\x2a\x86\x48\x86\xf7\x0d\1\14\12\1\3"
#define OID_X509 "\6\12\x2a\x86\x48\x86\xf7\x0d\1\11\26\1"
#define OID_FRIENDLY_NAME "\6\11\x2a\x86\x48\x86\xf7\x0d\1\11\24"
/* OpenJDK's PKCS12KeyStore.java trusts only a bag that has this attribute. */
#define OID_TRUSTED_USAGE "\6\14\x60\x86\x48\1\x86\xf9\x66\xad\xca\x7b\1\1"
#define OID_ANY_USAGE "\6\4\x55\x1d\x25\0"
#define ATTRIBUTE_TRUSTED "\x30\x16" OID_TRUSTED_USAGE "\x31\6" OID_ANY_USAGE
#define ATTRIBUTE_ALIAS                                                                            \
	"\x30\x25" OID_FRIENDLY_NAME "\x31\x18\x1e\x16\0a\0l\0c\0o\0v\0e\0-\0z\0o\0n\0e"
#define BAG_ATTRIBUTES "\x31\x3f" ATTRIBUTE_TRUSTED ATTRIBUTE_ALIAS

static void append(struct byte_queue *queue, struct span span)
{
	byte_queue_append(queue, span.bytes, span.length);
}

static void append_be32(struct byte_queue *queue, uint32_t number)
{
	byte_queue_append(queue, &(uint32_t){htobe32(number)}, sizeof(number));
}

static bool take_exactly(struct span *input, struct span wanted)
{
	if (input->length < wanted.length || memcmp(input->bytes, wanted.bytes, wanted.length) != 0)
		return false;
	*input = (struct span){input->bytes + wanted.length, input->length - wanted.length};
	return true;
}

static void digest_jks(struct span body, uint8_t result[SHA1_DIGEST_SIZE])
{
	const struct span prefix = BYTES(JKS_DIGEST_PREFIX);
	struct sha1_ctx digest;

	sha1_init(&digest);
	sha1_update(&digest, prefix.length, prefix.bytes);
	sha1_update(&digest, body.length, body.bytes);
	sha1_digest(&digest, SHA1_DIGEST_SIZE, result);
}

static bool add_to_jks(struct span store, struct span certificate, struct byte_queue *result)
{
	uint8_t digest[SHA1_DIGEST_SIZE];
	struct span rest = store;
	uint32_t count;

	if (!take_exactly(&rest, BYTES(JKS_MAGIC_AND_VERSION)) ||
	    rest.length < sizeof(count) + sizeof(digest))
		return false;
	store.length -= sizeof(digest);
	digest_jks(store, digest);
	if (memcmp(digest, store.bytes + store.length, sizeof(digest)) != 0)
		return false;
	memcpy(&count, rest.bytes, sizeof(count));
	append(result, BYTES(JKS_MAGIC_AND_VERSION));
	append_be32(result, be32toh(count) + 1);
	byte_queue_append(result, store.bytes + result->length, store.length - result->length);
	append(result, BYTES(JKS_ENTRY_HEAD));
	append_be32(result, (uint32_t)certificate.length);
	append(result, certificate);
	digest_jks(span_of(result), digest);
	byte_queue_append(result, digest, sizeof(digest));
	return true;
}

/* A ContentInfo, or a CertBag, which has the same shape. */
static void wrap_as(struct byte_queue *contents, struct span type, struct span before)
{
	der_wrap(contents, DER_OCTETS, NOTHING);
	der_wrap(contents, DER_FIRST_CHOICE, type);
	der_wrap(contents, DER_SEQUENCE, before);
}

/* A MAC is left off, since it would need the password. Java then takes any. */
static bool add_to_pkcs12(struct span rest, struct span certificate, struct byte_queue *result)
{
	struct span safes;

	if (!der_take(&rest, DER_SEQUENCE, &rest) || !take_exactly(&rest, BYTES(PKCS12_VERSION)) ||
	    !der_take(&rest, DER_SEQUENCE, &rest) || !take_exactly(&rest, BYTES(OID_DATA)) ||
	    !der_take(&rest, DER_FIRST_CHOICE, &rest) || !der_take(&rest, DER_OCTETS, &rest) ||
	    !der_take(&rest, DER_SEQUENCE, &safes))
		return false;
	append(result, certificate);
	wrap_as(result, BYTES(OID_X509), NOTHING);
	der_wrap(result, DER_FIRST_CHOICE, BYTES(OID_CERTIFICATE_BAG));
	append(result, BYTES(BAG_ATTRIBUTES));
	der_wrap(result, DER_SEQUENCE, NOTHING); /* SafeBag */
	der_wrap(result, DER_SEQUENCE, NOTHING); /* SafeContents */
	wrap_as(result, BYTES(OID_DATA), safes);
	der_wrap(result, DER_SEQUENCE, NOTHING); /* AuthenticatedSafe */
	wrap_as(result, BYTES(OID_DATA), BYTES(PKCS12_VERSION));
	der_wrap(result, DER_SEQUENCE, NOTHING); /* PFX */
	return true;
}

bool java_store_add(struct span store, struct span certificate, struct byte_queue *result)
{
	return add_to_jks(store, certificate, result) || add_to_pkcs12(store, certificate, result);
}
