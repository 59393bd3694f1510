#include "agent/audit/seal.h"

#include <inttypes.h>
#include <openssl/pem.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"

#define ALGORITHM "ED25519"
#define SIGNATURE_BYTES (SEAL_SIGNATURE_DIGITS / 2)
/* All that comes before this is signed. */
#define SIGNATURE_START ",\"signature\":\""
#define SIGNATURE_END "\"}"
#define UNSIGNED_LENGTH (strlen(SIGNATURE_START SIGNATURE_END) + SEAL_SIGNATURE_DIGITS)

int seal_sign_text(EVP_PKEY *key, const char *text, char digits[SEAL_SIGNATURE_DIGITS + 1],
		   struct error *error)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	unsigned char signature[SIGNATURE_BYTES];
	bool is_signed = context && EVP_DigestSignInit(context, NULL, NULL, NULL, key) > 0 &&
			 EVP_DigestSign(context, signature, &(size_t){sizeof(signature)},
					(const unsigned char *)text, strlen(text)) > 0;

	EVP_MD_CTX_free(context);
	if (!is_signed)
		return error_set(error, EIO, "cannot sign with the audit log's key");
	hex_encode(signature, sizeof(signature), digits);
	return 0;
}

bool seal_is_signed(EVP_PKEY *key, const char *text, size_t length, const char *digits)
{
	unsigned char signature[SIGNATURE_BYTES];
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool is_signed = context && hex_decode(digits, signature, sizeof(signature)) &&
			 EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) > 0 &&
			 EVP_DigestVerify(context, signature, sizeof(signature),
					  (const unsigned char *)text, length) == 1;

	EVP_MD_CTX_free(context);
	return is_signed;
}

char *seal_sign(EVP_PKEY *key, const struct seal *seal, struct error *error)
{
	scoped_memory char *claim =
		memory_printf("{\"version\":%d,\"first\":%" PRIu64 ",\"last\":%" PRIu64
			      ",\"hash\":\"%s\",\"time\":\"%s\",\"type\":\"seal\",\"zone\":null",
			      RECORD_VERSION, seal->first, seal->last.seq, seal->last.hash.text,
			      timestamp_format(timestamp_now()).text);
	char digits[SEAL_SIGNATURE_DIGITS + 1];

	if (seal_sign_text(key, claim, digits, error))
		return NULL;
	return memory_printf("%s" SIGNATURE_START "%s" SIGNATURE_END "\n", claim, digits);
}

bool seal_parse(const char *line, struct seal *seal)
{
	*seal = (struct seal){0};
	return sscanf(line,
		      "{\"version\":1,\"first\":%18" SCNu64 ",\"last\":%18" SCNu64
		      ",\"hash\":\"%71[^\"]\",\"time\":\"%39[0-9:.TZ-]",
		      &seal->first, &seal->last.seq, seal->last.hash.text, seal->time.text) == 4;
}

bool seal_is_genuine(EVP_PKEY *key, const char *line, size_t length)
{
	if (length < UNSIGNED_LENGTH)
		return false;

	size_t signed_length = length - UNSIGNED_LENGTH;
	const char *rest = line + signed_length;

	return !strncmp(rest, SIGNATURE_START, strlen(SIGNATURE_START)) &&
	       !strncmp(line + length - strlen(SIGNATURE_END), SIGNATURE_END,
			strlen(SIGNATURE_END)) &&
	       seal_is_signed(key, line, signed_length, rest + strlen(SIGNATURE_START));
}

EVP_PKEY *seal_make_key(struct error *error)
{
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, ALGORITHM);

	if (!key)
		error_set(error, EIO, "cannot make a key for the audit log");
	return key;
}

EVP_PKEY *seal_parse_key(const char *text, bool is_private, struct error *error)
{
	BIO *input = BIO_new_mem_buf(text, -1);
	/* With a pass phrase, even an empty one, OpenSSL does not ask a terminal for it. */
	EVP_PKEY *key =
		(is_private ? PEM_read_bio_PrivateKey : PEM_read_bio_PUBKEY)(input, NULL, NULL, "");

	BIO_free(input);
	if (key && EVP_PKEY_is_a(key, ALGORITHM))
		return key;
	EVP_PKEY_free(key);
	error_set(error, EINVAL, "it is not a %s Ed25519 key in PEM",
		  is_private ? "private" : "public");
	return NULL;
}

char *seal_format_key(EVP_PKEY *key, bool is_private, struct error *error)
{
	BIO *output = BIO_new(BIO_s_secmem());
	char *bytes, *text = NULL;

	if (output && (is_private ? PEM_write_bio_PrivateKey(output, key, NULL, NULL, 0, NULL, NULL)
				  : PEM_write_bio_PUBKEY(output, key))) {
		int length = (int)BIO_get_mem_data(output, &bytes);

		text = memory_printf("%.*s", length, bytes);
	} else {
		error_set(error, EIO, "cannot write the audit log's key");
	}
	BIO_free(output);
	return text;
}
