#include "agent/features/identity/x509.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

#define SERIAL_BITS 127

/* The DER of RFC 5915's ECPrivateKey in RFC 5958's wrapping, which has one layout for P-256. */
struct p256_pkcs8 {
	unsigned char before_scalar[36], scalar[P256_BYTES];
	unsigned char before_point[5], point[P256_POINT_BYTES];
};

static const struct p256_pkcs8 blank_pkcs8 = {
	.before_scalar = "\x30\x81\x87\x02\x01\x00"			/* version 0 */
			 "\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01" /* id-ecPublicKey */
			 "\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07"	/* prime256v1 */
			 "\x04\x6d\x30\x6b\x02\x01\x01\x04\x20", /* ECPrivateKey, version 1 */
	.before_point = "\xa1\x44\x03\x42\x00",
};

void crypto_require(bool has_worked)
{
	if (has_worked)
		return;
	ERR_print_errors_fp(stderr);
	abort();
}

EVP_PKEY *p256_generate(void)
{
	EVP_PKEY *key = EVP_EC_gen(SN_X9_62_prime256v1);

	crypto_require(key);
	return key;
}

void p256_release(EVP_PKEY **key)
{
	EVP_PKEY_free(*key);
}

static void p256_public_point(const EVP_PKEY *key, unsigned char point[P256_POINT_BYTES])
{
	crypto_require(EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_PUB_KEY, point,
						       P256_POINT_BYTES, NULL));
}

static char *format_pem(const char *label, const void *der, int length)
{
	BIO *output = BIO_new(BIO_s_mem());
	char *bytes;

	crypto_require(output && length > 0 && PEM_write_bio(output, label, "", der, length));

	int count = (int)BIO_get_mem_data(output, &bytes);
	char *text = memory_printf("%.*s", count, bytes);

	BIO_free(output);
	return text;
}

char *p256_format(const EVP_PKEY *key)
{
	struct p256_pkcs8 der = blank_pkcs8;
	BIGNUM *scalar = NULL;

	crypto_require(EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_PRIV_KEY, &scalar) &&
		       BN_bn2binpad(scalar, der.scalar, P256_BYTES) > 0);
	BN_clear_free(scalar);
	p256_public_point(key, der.point);

	char *text = format_pem(PEM_STRING_PKCS8INF, &der, sizeof(der));

	explicit_bzero(&der, sizeof(der));
	return text;
}

EVP_PKEY *rsa_generate(void)
{
	EVP_PKEY *key = EVP_RSA_gen(RSA_BITS);

	crypto_require(key);
	return key;
}

char *rsa_format(const EVP_PKEY *key)
{
	PKCS8_PRIV_KEY_INFO *wrapped = EVP_PKEY2PKCS8(key);
	unsigned char *der = NULL;
	int length = wrapped ? i2d_PKCS8_PRIV_KEY_INFO(wrapped, &der) : 0;
	char *text = format_pem(PEM_STRING_PKCS8INF, der, length);

	OPENSSL_clear_free(der, (size_t)length);
	PKCS8_PRIV_KEY_INFO_free(wrapped);
	return text;
}

static void set_public_key(X509 *certificate, const EVP_PKEY *key)
{
	unsigned char *point = OPENSSL_malloc(P256_POINT_BYTES);

	crypto_require(point);
	p256_public_point(key, point);
	crypto_require(X509_PUBKEY_set0_param(
		X509_get_X509_PUBKEY(certificate), OBJ_nid2obj(NID_X9_62_id_ecPublicKey),
		V_ASN1_OBJECT, OBJ_nid2obj(NID_X9_62_prime256v1), point, P256_POINT_BYTES));
}

static void set_serial(X509 *certificate)
{
	BIGNUM *serial = BN_new();

	crypto_require(serial &&
		       BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
		       BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)));
	BN_free(serial);
}

static void add_name(X509 *certificate, int nid, const char *text)
{
	crypto_require(X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid,
						  MBSTRING_ASC, (const unsigned char *)text, -1, -1,
						  0));
}

static void add_extension(X509V3_CTX *context, int nid, const char *value)
{
	X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, context, nid, value);

	crypto_require(extension && X509_add_ext(context->subject_cert, extension, -1));
	X509_EXTENSION_free(extension);
}

static void add_extensions(X509 *certificate, const struct svid_order *order)
{
	scoped_memory char *uri = memory_printf("URI:%s", order->spiffe_id ?: "");
	X509V3_CTX context;

	X509V3_set_ctx(&context, order->issuer, certificate, NULL, NULL, 0);
	if (order->spiffe_id)
		add_extension(&context, NID_subject_alt_name, uri);
	add_extension(&context, NID_subject_key_identifier, "hash");
	if (order->issuer)
		add_extension(&context, NID_authority_key_identifier, "keyid,issuer");
	if (order->is_ca) {
		add_extension(&context, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
		add_extension(&context, NID_key_usage,
			      order->spiffe_id ? "critical,keyCertSign"
					       : "critical,keyCertSign,cRLSign");
		return;
	}
	add_extension(&context, NID_basic_constraints, "critical,CA:FALSE");
	add_extension(&context, NID_key_usage, "critical,digitalSignature");
	add_extension(&context, NID_ext_key_usage, "serverAuth,clientAuth");
}

X509 *svid_sign(const struct svid_order *order)
{
	X509 *certificate = X509_new();

	crypto_require(certificate && X509_set_version(certificate, X509_VERSION_3) &&
		       ASN1_TIME_set(X509_getm_notBefore(certificate), order->not_before) &&
		       ASN1_TIME_set(X509_getm_notAfter(certificate), order->not_after));
	set_serial(certificate);
	set_public_key(certificate, order->key);
	if (order->spiffe_id)
		add_name(certificate, NID_organizationName, "Alcove");
	add_name(certificate, NID_commonName, order->common_name);
	crypto_require(X509_set_issuer_name(certificate,
					    X509_get_subject_name(order->issuer ?: certificate)));
	add_extensions(certificate, order);
	/* With no digest named, each type of key uses its usual one. */
	if (X509_sign(certificate, order->issuer_key, NULL) > 0)
		return certificate;
	X509_free(certificate);
	return NULL;
}

void svid_release(X509 **certificate)
{
	X509_free(*certificate);
}

void svid_release_chain(STACK_OF(X509) **chain)
{
	sk_X509_pop_free(*chain, X509_free);
}

char *svid_format(const X509 *certificate)
{
	unsigned char *der = NULL;
	int length = i2d_X509(certificate, &der);
	char *text = format_pem(PEM_STRING_X509, der, length);

	OPENSSL_free(der);
	return text;
}

char *svid_serial(const X509 *certificate)
{
	BIGNUM *serial = ASN1_INTEGER_to_BN(X509_get0_serialNumber(certificate), NULL);
	char *digits = serial ? BN_bn2hex(serial) : NULL;

	crypto_require(digits);

	char *text = memory_printf("%s", digits);

	OPENSSL_free(digits);
	BN_free(serial);
	return text;
}

int64_t svid_expiry(const X509 *certificate)
{
	struct tm time;

	return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &time) ? timegm(&time) : 0;
}

STACK_OF(X509) *svid_parse_chain(const char *pem)
{
	BIO *input = BIO_new_mem_buf(pem, -1);
	STACK_OF(X509) *chain = sk_X509_new_null();

	crypto_require(input && chain);
	for (X509 *next; (next = PEM_read_bio_X509(input, NULL, NULL, ""));)
		crypto_require(sk_X509_push(chain, next));
	BIO_free(input);
	if (sk_X509_num(chain) && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
		return chain;
	svid_release_chain(&chain);
	return NULL;
}

EVP_PKEY *svid_parse_key(const char *pem)
{
	BIO *input = BIO_new_mem_buf(pem, -1);
	/* An empty pass phrase keeps OpenSSL from asking for one. */
	EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");

	BIO_free(input);
	return key;
}

int svid_check_chain(const char *chain_pem, const char *roots_pem, struct error *error)
{
	scoped_chain STACK_OF(X509) *chain = svid_parse_chain(chain_pem);
	scoped_chain STACK_OF(X509) *roots = svid_parse_chain(roots_pem);
	X509_STORE_CTX *context = X509_STORE_CTX_new();
	int result = 0;

	crypto_require(chain && roots && context &&
		       X509_STORE_CTX_init(context, NULL, sk_X509_value(chain, 0), chain));
	X509_STORE_CTX_set0_trusted_stack(context, roots);
	X509_STORE_CTX_set_flags(context, X509_V_FLAG_NO_CHECK_TIME);
	if (X509_verify_cert(context) <= 0)
		result =
			error_set(error, EINVAL, "%s",
				  X509_verify_cert_error_string(X509_STORE_CTX_get_error(context)));
	X509_STORE_CTX_free(context);
	return result;
}
