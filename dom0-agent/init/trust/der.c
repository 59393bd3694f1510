#include "init/trust/der.h"

#include <ctype.h>
#include <endian.h>
#include <nettle/base64.h>
#include <nettle/sha1.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"

#define LONG_FORM 0x80
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"

bool der_take(struct span *input, enum der_tag tag, struct span *contents)
{
	const struct span whole = *input;

	if (whole.length < 2 || whole.bytes[0] != tag)
		return false;

	size_t start = 2, length = whole.bytes[1];

	if (length & LONG_FORM) {
		size_t count = length - LONG_FORM;

		if (!count || count > sizeof(uint32_t) || count > whole.length - start)
			return false;
		for (length = 0; count--;)
			length = length << 8 | whole.bytes[start++];
	}
	if (length > whole.length - start)
		return false;
	*input = (struct span){whole.bytes + start + length, whole.length - start - length};
	if (contents)
		*contents = (struct span){whole.bytes + start, length};
	return true;
}

void der_wrap(struct byte_queue *contents, enum der_tag tag, struct span before)
{
	uint32_t length = htobe32((uint32_t)contents->length);
	struct byte_queue wrapped = {0};
	size_t count = 0;

	if (contents->length >= LONG_FORM)
		for (size_t rest = contents->length; rest; rest >>= 8)
			count++;

	const uint8_t header[] = {tag, count ? LONG_FORM | count : contents->length};

	byte_queue_append(&wrapped, before.bytes, before.length);
	byte_queue_append(&wrapped, header, sizeof(header));
	byte_queue_append(&wrapped, (uint8_t *)&length + sizeof(length) - count, count);
	byte_queue_append(&wrapped, byte_queue_front(contents), contents->length);
	byte_queue_clear(contents);
	*contents = wrapped;
}

bool der_from_pem(const char *pem, struct byte_queue *certificate)
{
	const char *text = strstr(pem, PEM_BEGIN);
	struct base64_decode_ctx decoder;
	size_t decoded;

	if (!text)
		return false;
	text += strlen(PEM_BEGIN);

	size_t length = strcspn(text, "-");
	scoped_memory uint8_t *bytes = memory_zeroed(length + 1);

	base64_decode_init(&decoder);
	if (!base64_decode_update(&decoder, &decoded, bytes, length, text) || !decoded)
		return false;
	byte_queue_append(certificate, bytes, decoded);
	return true;
}

/* RFC 5280, "Basic Certificate Fields". */
static bool find_subject(struct span rest, struct span *subject)
{
	static const enum der_tag earlier[] = {DER_FIRST_CHOICE, DER_INTEGER, DER_SEQUENCE,
					       DER_SEQUENCE, DER_SEQUENCE};
	struct span signed_part;

	if (!der_take(&rest, DER_SEQUENCE, &rest) || !der_take(&rest, DER_SEQUENCE, &signed_part))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(earlier); i++)
		if (!der_take(&signed_part, earlier[i], NULL))
			return false;
	return der_take(&signed_part, DER_SEQUENCE, subject);
}

/*
 * OpenSSL's X509_NAME_hash_ex() digests a name's parts, in UTF-8 and lower case with spaces folded.
 * The name of a zone's CA is one part, in UTF-8, with single spaces.
 */
bool der_subject_hash(struct span certificate, uint32_t *hash)
{
	struct span subject, rest, name;
	struct sha1_ctx digest;

	if (!find_subject(certificate, &subject))
		return false;
	rest = subject;
	if (!der_take(&rest, DER_SET, &rest) || !der_take(&rest, DER_SEQUENCE, &rest) ||
	    !der_take(&rest, DER_OID, NULL) || !der_take(&rest, DER_UTF8, &name) ||
	    name.bytes + name.length != subject.bytes + subject.length)
		return false;
	sha1_init(&digest);
	sha1_update(&digest, subject.length - name.length, subject.bytes);
	for (size_t i = 0; i < name.length; i++)
		sha1_update(&digest, 1, &(uint8_t){tolower(name.bytes[i])});
	sha1_digest(&digest, sizeof(*hash), (uint8_t *)hash);
	*hash = le32toh(*hash);
	return true;
}
