#include "agent/features/identity/jwt.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#include "agent/features/identity/x509.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"

#define MAX_SIGNATURE_BYTES (RSA_BITS / 8)

static void replace_letters(char *text, const char *old, const char *new)
{
	for (; (text = strpbrk(text, old)); text++)
		*text = new[strchr(old, *text) - old];
}

static char *encode_padded(const void *bytes, size_t length)
{
	char *text = memory_zeroed((length + 2) / 3 * 4 + 1);

	EVP_EncodeBlock((unsigned char *)text, bytes, (int)length);
	return text;
}

char *jwt_encode(const void *bytes, size_t length)
{
	char *text = encode_padded(bytes, length);

	replace_letters(text, "+/", "-_");
	text[strcspn(text, "=")] = '\0';
	return text;
}

static char *decode(const char *text, size_t length)
{
	scoped_memory char *copy = memory_printf("%.*s", (int)length, text);

	if (strpbrk(copy, "+/="))
		return NULL;
	replace_letters(copy, "-_", "+/");
	return base64_decode_text(copy);
}

static void set_bytes(cJSON *object, const char *member, const void *bytes, size_t length)
{
	scoped_memory char *text = jwt_encode(bytes, length);

	json_set_string(object, member, text);
}

/* With a width of 0, in as few bytes as it needs. */
static void set_number(cJSON *object, const char *member, const EVP_PKEY *key, const char *name,
		       int width)
{
	BIGNUM *number = NULL;

	crypto_require(EVP_PKEY_get_bn_param(key, name, &number));
	width = width ?: BN_num_bytes(number);

	scoped_memory unsigned char *bytes = memory_zeroed((size_t)width);

	BN_bn2binpad(number, bytes, width);
	BN_free(number);
	set_bytes(object, member, bytes, (size_t)width);
}

static const char *curve_name(const EVP_PKEY *key)
{
	char group[64];

	if (!EVP_PKEY_is_a(key, "EC") || !EVP_PKEY_get_group_name(key, group, sizeof(group), NULL))
		return NULL;
	return EC_curve_nid2nist(OBJ_sn2nid(group));
}

/* Only the members that a thumbprint takes, and in its order. */
static cJSON *describe_public_key(const EVP_PKEY *key)
{
	const char *curve = curve_name(key);
	cJSON *jwk = cJSON_CreateObject();
	unsigned char raw[64];
	size_t length = sizeof(raw);

	if (curve) {
		int width = (EVP_PKEY_get_bits(key) + 7) / 8;

		json_set_string(jwk, "crv", curve);
		json_set_string(jwk, "kty", "EC");
		set_number(jwk, "x", key, OSSL_PKEY_PARAM_EC_PUB_X, width);
		set_number(jwk, "y", key, OSSL_PKEY_PARAM_EC_PUB_Y, width);
	} else if (EVP_PKEY_is_a(key, "RSA")) {
		set_number(jwk, "e", key, OSSL_PKEY_PARAM_RSA_E, 0);
		json_set_string(jwk, "kty", "RSA");
		set_number(jwk, "n", key, OSSL_PKEY_PARAM_RSA_N, 0);
	} else if (EVP_PKEY_is_a(key, "ED25519") &&
		   EVP_PKEY_get_raw_public_key(key, raw, &length)) {
		json_set_string(jwk, "crv", "Ed25519");
		json_set_string(jwk, "kty", "OKP");
		set_bytes(jwk, "x", raw, length);
	} else {
		cJSON_Delete(jwk);
		return NULL;
	}
	return jwk;
}

static bool is_rsa(const EVP_PKEY *key)
{
	return EVP_PKEY_is_a(key, "RSA");
}

const char *jwt_algorithm(const EVP_PKEY *key)
{
	return is_rsa(key) ? "RS256" : "ES256";
}

char *jwt_key_id(const EVP_PKEY *key)
{
	scoped_json cJSON *jwk = describe_public_key(key);
	scoped_memory char *text = cJSON_PrintUnformatted(jwk);
	unsigned char hash[SHA256_DIGEST_LENGTH];

	crypto_require(SHA256((const unsigned char *)text, strlen(text), hash));
	return jwt_encode(hash, sizeof(hash));
}

cJSON *jwt_describe_key(const EVP_PKEY *key, const char *use)
{
	scoped_memory char *id = jwt_key_id(key);
	cJSON *jwk = describe_public_key(key);

	json_set_string(jwk, "kid", id);
	json_set_string(jwk, "use", use);
	return jwk;
}

cJSON *jwt_describe_root(const X509 *root)
{
	const EVP_PKEY *key = X509_get0_pubkey(root);
	cJSON *jwk = key ? describe_public_key(key) : NULL;
	unsigned char *der = NULL;

	if (!jwk)
		return NULL;

	int length = i2d_X509(root, &der);

	crypto_require(length > 0);

	scoped_memory char *text = encode_padded(der, (size_t)length);

	OPENSSL_free(der);
	json_set_string(jwk, "use", "x509-svid");
	json_append_string(json_ensure_array(jwk, "x5c"), text);
	return jwk;
}

static char *encode_json(const cJSON *value)
{
	scoped_memory char *text = cJSON_PrintUnformatted(value);

	return jwt_encode(text, strlen(text));
}

/* JWS has ECDSA's two numbers side by side, where OpenSSL has DER. */
static char *sign_text(const char *text, EVP_PKEY *key)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	unsigned char der[MAX_SIGNATURE_BYTES], pair[2 * P256_BYTES];
	size_t length = sizeof(der);

	crypto_require(context && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) > 0 &&
		       EVP_DigestSign(context, der, &length, (const unsigned char *)text,
				      strlen(text)) > 0);
	EVP_MD_CTX_free(context);
	if (is_rsa(key))
		return jwt_encode(der, length);

	ECDSA_SIG *signature = d2i_ECDSA_SIG(NULL, &(const unsigned char *){der}, (long)length);

	crypto_require(signature);
	BN_bn2binpad(ECDSA_SIG_get0_r(signature), pair, P256_BYTES);
	BN_bn2binpad(ECDSA_SIG_get0_s(signature), pair + P256_BYTES, P256_BYTES);
	ECDSA_SIG_free(signature);
	return jwt_encode(pair, sizeof(pair));
}

char *jwt_sign(const cJSON *claims, EVP_PKEY *key, const char *key_id)
{
	scoped_json cJSON *header = cJSON_CreateObject();

	json_set_string(header, "alg", jwt_algorithm(key));
	json_set_string(header, "kid", key_id);
	json_set_string(header, "typ", "JWT");

	scoped_memory char *head = encode_json(header), *body = encode_json(claims);
	scoped_memory char *both = memory_printf("%s.%s", head, body);
	scoped_memory char *signature = sign_text(both, key);

	return memory_printf("%s.%s", both, signature);
}

static size_t signature_bytes(const EVP_PKEY *key)
{
	return is_rsa(key) ? RSA_BITS / 8 : 2 * P256_BYTES;
}

/* As OpenSSL takes it. Returns its length. */
static size_t convert_signature(const unsigned char *given, const EVP_PKEY *key,
				unsigned char converted[MAX_SIGNATURE_BYTES])
{
	if (is_rsa(key)) {
		memcpy(converted, given, signature_bytes(key));
		return signature_bytes(key);
	}

	ECDSA_SIG *signature = ECDSA_SIG_new();

	crypto_require(signature &&
		       ECDSA_SIG_set0(signature, BN_bin2bn(given, P256_BYTES, NULL),
				      BN_bin2bn(given + P256_BYTES, P256_BYTES, NULL)));

	int length = i2d_ECDSA_SIG(signature, &converted);

	crypto_require(length > 0);
	ECDSA_SIG_free(signature);
	return (size_t)length;
}

static bool is_signed(const char *text, size_t length, const unsigned char *given, EVP_PKEY *key)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	unsigned char signature[MAX_SIGNATURE_BYTES];
	size_t signature_length = convert_signature(given, key, signature);

	crypto_require(context && EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) > 0);

	bool holds = EVP_DigestVerify(context, signature, signature_length,
				      (const unsigned char *)text, length) == 1;

	EVP_MD_CTX_free(context);
	return holds;
}

cJSON *jwt_open(const char *token, EVP_PKEY *key)
{
	const char *last_dot = strrchr(token, '.');
	size_t letters = howmany(8 * signature_bytes(key), 6);
	struct error ignored;

	if (!last_dot || strlen(last_dot + 1) != letters)
		return NULL;

	scoped_memory char *signature = decode(last_dot + 1, letters);

	if (!signature ||
	    !is_signed(token, (size_t)(last_dot - token), (unsigned char *)signature, key))
		return NULL;

	const char *body = strchr(token, '.') + 1;
	scoped_memory char *claims = decode(body, (size_t)(last_dot - body));

	return json_parse(claims, &ignored);
}
