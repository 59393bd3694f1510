/* The input is a byte that says whether to end the rest with a JKS's digest, and then a store. */
#include "init/trust/java_store.h"

#include <nettle/sha1.h>

#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"

#define JKS_HEAD_BYTES 12

static void sign(uint8_t *store, size_t length)
{
	static const uint8_t prefix[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
	struct sha1_ctx digest;

	sha1_init(&digest);
	sha1_update(&digest, sizeof(prefix) - 1, prefix);
	sha1_update(&digest, length, store);
	sha1_digest(&digest, SHA1_DIGEST_SIZE, store + length);
}

static struct span find_entries(struct span store)
{
	if (*store.bytes != DER_SEQUENCE)
		return (struct span){store.bytes + JKS_HEAD_BYTES,
				     store.length - JKS_HEAD_BYTES - SHA1_DIGEST_SIZE};
	REQUIRE(der_take(&store, DER_SEQUENCE, &store) && der_take(&store, DER_INTEGER, NULL) &&
		der_take(&store, DER_SEQUENCE, &store) && der_take(&store, DER_OID, NULL) &&
		der_take(&store, DER_FIRST_CHOICE, &store) &&
		der_take(&store, DER_OCTETS, &store) && der_take(&store, DER_SEQUENCE, &store));
	return store;
}

FUZZ(input)
{
	const struct span certificate = {(const uint8_t *)"a certificate", 13};
	size_t digest_bytes = input_u8(input) ? SHA1_DIGEST_SIZE : 0;
	scoped_memory uint8_t *bytes = memory_zeroed(input->length + digest_bytes ?: 1);
	scoped_memory char *text = strndup((const char *)input->bytes, input->length);
	const struct span store = {bytes, input->length + digest_bytes};
	scoped_bytes struct byte_queue once = {0}, twice = {0}, decoded = {0};
	uint32_t hash;

	memcpy(bytes, input->bytes, input->length);
	if (digest_bytes)
		sign(bytes, input->length);
	der_from_pem(text, &decoded);
	der_subject_hash(store, &hash);
	if (!java_store_add(store, certificate, &once)) {
		REQUIRE(!once.length);
		return;
	}

	struct span before = find_entries(store), after = find_entries(span_of(&once));

	REQUIRE(after.length > before.length && !memcmp(after.bytes, before.bytes, before.length));
	REQUIRE(memmem(after.bytes + before.length, after.length - before.length, certificate.bytes,
		       certificate.length));
	REQUIRE(java_store_add(span_of(&once), certificate, &twice));

	scoped_bytes struct byte_queue without = {0}, again_without = {0};

	/* Adding reads no entry, so it also takes a store whose entries are damaged. */
	if (!java_store_remove(store, certificate, &without))
		return;
	REQUIRE(java_store_remove(span_of(&twice), certificate, &again_without));
	REQUIRE(again_without.length == without.length &&
		!memcmp(byte_queue_front(&again_without), byte_queue_front(&without),
			without.length));
}
