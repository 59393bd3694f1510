#include "agent/zone_ca.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/array.h"

/* It must last as long as its zone might. */
#define LIFETIME_DAYS (20 * 365)

static bool add_extensions(X509 *certificate)
{
	static const struct {
		int nid;
		const char *value;
	} extensions[] = {
		{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
		{NID_key_usage, "critical,keyCertSign,cRLSign"},
		{NID_subject_key_identifier, "hash"},
	};
	X509V3_CTX context = {0};
	bool is_done = true;

	X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
	for (size_t i = 0; is_done && i < ARRAY_LENGTH(extensions); i++) {
		X509_EXTENSION *extension =
			X509V3_EXT_conf_nid(NULL, &context, extensions[i].nid, extensions[i].value);

		is_done = extension && X509_add_ext(certificate, extension, -1);
		X509_EXTENSION_free(extension);
	}
	return is_done;
}

static bool sign_itself(X509 *certificate, EVP_PKEY *key, const char *zone_id)
{
	X509_NAME *subject = X509_get_subject_name(certificate);
	char name[32];
	uint64_t serial;

	(void)snprintf(name, sizeof(name), "Alcove zone %.12s", zone_id);
	return getrandom(&serial, sizeof(serial), 0) == sizeof(serial) &&
	       X509_set_version(certificate, X509_VERSION_3) &&
	       ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
	       X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (unsigned char *)name, -1,
					  -1, 0) &&
	       X509_set_issuer_name(certificate, subject) &&
	       X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
	       X509_time_adj_ex(X509_getm_notAfter(certificate), LIFETIME_DAYS, 0, NULL) &&
	       X509_set_pubkey(certificate, key) && add_extensions(certificate) &&
	       X509_sign(certificate, key, EVP_sha256());
}

static bool take_text(BIO *memory, char text[GATEWAY_PEM_BYTES])
{
	return BIO_read(memory, text, GATEWAY_PEM_BYTES - 1) > 0 && BIO_eof(memory);
}

int zone_ca_make(const char *zone_id, struct gateway_ca *ca, struct error *error)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();
	BIO *memory = BIO_new(BIO_s_secmem());

	*ca = (struct gateway_ca){0};

	bool is_done = key && certificate && memory && sign_itself(certificate, key, zone_id) &&
		       PEM_write_bio_X509(memory, certificate) &&
		       take_text(memory, ca->certificate) &&
		       PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL) &&
		       take_text(memory, ca->key);

	BIO_free(memory);
	X509_free(certificate);
	EVP_PKEY_free(key);
	if (is_done)
		return 0;
	return error_set(error, EIO, "cannot make the zone's CA: %s",
			 ERR_reason_error_string(ERR_get_error()) ?: "OpenSSL failed");
}
