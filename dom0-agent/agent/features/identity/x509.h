/* P-256 keys, and certificates as "The X.509 SPIFFE Verifiable Identity Document" has them. */
#ifndef ALCOVE_AGENT_FEATURES_IDENTITY_X509_H
#define ALCOVE_AGENT_FEATURES_IDENTITY_X509_H

#include <openssl/evp.h>
#include <openssl/x509.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define P256_BYTES 32
#define P256_POINT_BYTES (1 + 2 * P256_BYTES) /* uncompressed */
#define RSA_BITS 2048

#define scoped_p256 __attribute__((cleanup(p256_release)))
#define scoped_svid __attribute__((cleanup(svid_release)))
#define scoped_chain __attribute__((cleanup(svid_release_chain)))

/* OpenSSL fails at our own keys only when memory runs out, so this aborts. */
void crypto_require(bool has_worked);

EVP_PKEY *p256_generate(void);
void p256_release(EVP_PKEY **key);

/* PKCS #8 in PEM, to be freed. */
char *p256_format(const EVP_PKEY *key);

/* For tokens alone. Making one takes hundreds of times as long as making a P-256 key. */
EVP_PKEY *rsa_generate(void);
char *rsa_format(const EVP_PKEY *key);

struct svid_order {
	const char *spiffe_id; /* NULL for the CA with which a zone's gateway opens TLS */
	const char *common_name;
	const EVP_PKEY *key;
	bool is_ca;
	int64_t not_before, not_after; /* seconds since 1970 */
	X509 *issuer;		       /* NULL if it signs itself */
	EVP_PKEY *issuer_key;
};

/* Returns NULL if an operator's key cannot sign. Only once parsed again can it be verified. */
X509 *svid_sign(const struct svid_order *order);
void svid_release(X509 **certificate);
void svid_release_chain(STACK_OF(X509) **chain);

/* These return text to be freed: PEM, and hexadecimal digits. */
char *svid_format(const X509 *certificate);
char *svid_serial(const X509 *certificate);

int64_t svid_expiry(const X509 *certificate);

/* Both return NULL unless the PEM has one at least. The key is of any type, and not encrypted. */
STACK_OF(X509) *svid_parse_chain(const char *pem);
EVP_PKEY *svid_parse_key(const char *pem);

/* Checks a leaf and its intermediates against roots, all in PEM, ignoring their dates. */
int svid_check_chain(const char *chain_pem, const char *roots_pem, struct error *error);

#endif
