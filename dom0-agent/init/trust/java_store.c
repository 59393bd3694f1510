/* The entries that a store has are copied as they are, and read only to find their ends. */
#include "init/trust/java_store.h"

#include <endian.h>
#include <nettle/sha1.h>
#include <string.h>

#define BYTES(literal) ((struct span){(const uint8_t *)(literal), sizeof(literal) - 1})
#define NOTHING BYTES("")

/* JKS has no specification but OpenJDK's sun/security/provider/JavaKeyStore.java. */
#define JKS_MAGIC_AND_VERSION "\xfe\xed\xfe\xed\0\0\0\2"
#define JKS_DIGEST_PREFIX "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite"
#define JKS_KEY_KIND 1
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

static bool skip(struct span *input, size_t length)
{
	if (input->length < length)
		return false;
	*input = (struct span){input->bytes + length, input->length - length};
	return true;
}

/* Big-endian, of at most four bytes. */
static bool take_number(struct span *input, size_t length, uint32_t *number)
{
	*number = 0;
	for (size_t i = 0; i < length && i < input->length; i++)
		*number = *number << 8 | input->bytes[i];
	return skip(input, length);
}

static bool open_jks(struct span store, uint32_t *count, struct span *entries)
{
	uint8_t digest[SHA1_DIGEST_SIZE];

	*entries = store;
	if (!take_exactly(entries, BYTES(JKS_MAGIC_AND_VERSION)) ||
	    !take_number(entries, sizeof(*count), count) || entries->length < sizeof(digest))
		return false;
	store.length -= sizeof(digest);
	entries->length -= sizeof(digest);
	digest_jks(store, digest);
	return !memcmp(digest, store.bytes + store.length, sizeof(digest));
}

static void make_jks(uint32_t count, const struct byte_queue *entries, struct byte_queue *result)
{
	uint8_t digest[SHA1_DIGEST_SIZE];

	append(result, BYTES(JKS_MAGIC_AND_VERSION));
	append_be32(result, count);
	if (entries->length)
		append(result, span_of(entries));
	digest_jks(span_of(result), digest);
	byte_queue_append(result, digest, sizeof(digest));
}

static bool add_to_jks(struct span store, struct span certificate, struct byte_queue *result)
{
	scoped_bytes struct byte_queue entries = {0};
	uint32_t count;

	if (!open_jks(store, &count, &store))
		return false;
	append(&entries, store);
	append(&entries, BYTES(JKS_ENTRY_HEAD));
	append_be32(&entries, (uint32_t)certificate.length);
	append(&entries, certificate);
	make_jks(count + 1, &entries, result);
	return true;
}

/* Steps over a length of so many bytes, and what it measures. */
static bool skip_measured(struct span *input, size_t length_bytes)
{
	uint32_t length;

	return take_number(input, length_bytes, &length) && skip(input, length);
}

/* A kind, an alias and a date; for a key, that and a count; then each certificate and its format.
 */
static bool skip_jks_entry(struct span *input, uint32_t *kind)
{
	uint32_t certificates = 1;

	if (!take_number(input, 4, kind) || !skip_measured(input, 2) || !skip(input, 8) ||
	    (*kind == JKS_KEY_KIND &&
	     (!skip_measured(input, 4) || !take_number(input, 4, &certificates))))
		return false;
	for (; certificates; certificates--)
		if (!skip_measured(input, 2) || !skip_measured(input, 4))
			return false;
	return true;
}

/* The part of the whole that comes before the rest. */
static struct span before_rest(struct span whole, struct span rest)
{
	return (struct span){whole.bytes, whole.length - rest.length};
}

static bool holds(struct span part, struct span certificate)
{
	return memmem(part.bytes, part.length, certificate.bytes, certificate.length);
}

static bool remove_from_jks(struct span rest, struct span certificate, struct byte_queue *result)
{
	scoped_bytes struct byte_queue entries = {0};
	uint32_t count, kind;

	if (!open_jks(rest, &count, &rest))
		return false;
	for (struct span start = rest; rest.length; start = rest) {
		if (!skip_jks_entry(&rest, &kind))
			return false;
		if (kind != JKS_KEY_KIND && holds(before_rest(start, rest), certificate))
			count--;
		else
			append(&entries, before_rest(start, rest));
	}
	make_jks(count, &entries, result);
	return true;
}

/* A ContentInfo, or a CertBag, which has the same shape. */
static void wrap_as(struct byte_queue *contents, struct span type, struct span before)
{
	der_wrap(contents, DER_OCTETS, NOTHING);
	der_wrap(contents, DER_FIRST_CHOICE, type);
	der_wrap(contents, DER_SEQUENCE, before);
}

/* From the contents of a ContentInfo that is not encrypted, to those of the sequence in it. */
static bool unwrap(struct span *rest)
{
	return take_exactly(rest, BYTES(OID_DATA)) && der_take(rest, DER_FIRST_CHOICE, rest) &&
	       der_take(rest, DER_OCTETS, rest) && der_take(rest, DER_SEQUENCE, rest);
}

static bool find_safes(struct span *rest)
{
	return der_take(rest, DER_SEQUENCE, rest) && take_exactly(rest, BYTES(PKCS12_VERSION)) &&
	       der_take(rest, DER_SEQUENCE, rest) && unwrap(rest);
}

/* A MAC is left off, since it would need the password. Java then takes any. */
static void make_pkcs12(struct byte_queue *safes)
{
	der_wrap(safes, DER_SEQUENCE, NOTHING); /* AuthenticatedSafe */
	wrap_as(safes, BYTES(OID_DATA), BYTES(PKCS12_VERSION));
	der_wrap(safes, DER_SEQUENCE, NOTHING); /* PFX */
}

static bool add_to_pkcs12(struct span safes, struct span certificate, struct byte_queue *result)
{
	if (!find_safes(&safes))
		return false;
	append(result, certificate);
	wrap_as(result, BYTES(OID_X509), NOTHING);
	der_wrap(result, DER_FIRST_CHOICE, BYTES(OID_CERTIFICATE_BAG));
	append(result, BYTES(BAG_ATTRIBUTES));
	der_wrap(result, DER_SEQUENCE, NOTHING); /* SafeBag */
	der_wrap(result, DER_SEQUENCE, NOTHING); /* SafeContents */
	wrap_as(result, BYTES(OID_DATA), safes);
	make_pkcs12(result);
	return true;
}

/* Appends the safe without the certificate's bags, unless it has no others. */
static bool filter_safe(struct span rest, struct span certificate, struct byte_queue *safes)
{
	scoped_bytes struct byte_queue bags = {0};

	if (!der_take(&rest, DER_SEQUENCE, &rest) || !unwrap(&rest))
		return false;
	for (struct span start = rest; rest.length; start = rest) {
		if (!der_take(&rest, DER_SEQUENCE, NULL))
			return false;
		if (!holds(before_rest(start, rest), certificate))
			append(&bags, before_rest(start, rest));
	}
	if (!bags.length)
		return true;
	der_wrap(&bags, DER_SEQUENCE, NOTHING);
	wrap_as(&bags, BYTES(OID_DATA), NOTHING);
	append(safes, span_of(&bags));
	return true;
}

static bool remove_from_pkcs12(struct span rest, struct span certificate, struct byte_queue *result)
{
	scoped_bytes struct byte_queue safes = {0};

	if (!find_safes(&rest))
		return false;
	for (struct span start = rest; rest.length; start = rest) {
		if (!der_take(&rest, DER_SEQUENCE, NULL))
			return false;
		if (!holds(before_rest(start, rest), certificate))
			append(&safes, before_rest(start, rest));
		else if (!filter_safe(start, certificate, &safes))
			return false;
	}
	make_pkcs12(&safes);
	append(result, span_of(&safes));
	return true;
}

bool java_store_remove(struct span store, struct span certificate, struct byte_queue *result)
{
	return remove_from_jks(store, certificate, result) ||
	       remove_from_pkcs12(store, certificate, result);
}

bool java_store_add(struct span store, struct span certificate, struct byte_queue *result)
{
	return add_to_jks(store, certificate, result) || add_to_pkcs12(store, certificate, result);
}
