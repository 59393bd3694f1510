#include "gateway/interceptor/certificates.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/scope.h"

#define DAY_SECONDS (24 * 60 * 60)
#define LIFE_DAYS 30
#define SERIAL_BITS 127

static X509 *issuer;
static EVP_PKEY *issuer_key, *leaf_key;

static struct leaf {
	char name[HOST_NAME_BYTES];
	time_t made;
	X509 *certificate;
} leaves[32];

int certificates_setup(const struct gateway_ca *ca, struct error *error)
{
	BIO *certificate = BIO_new_mem_buf(ca->certificate, -1);
	BIO *key = BIO_new_mem_buf(ca->key, -1);

	issuer = PEM_read_bio_X509(certificate, NULL, NULL, NULL);
	issuer_key = PEM_read_bio_PrivateKey(key, NULL, NULL, NULL);
	leaf_key = EVP_EC_gen("P-256");
	BIO_free(certificate);
	BIO_free(key);
	if (!issuer || !issuer_key || !leaf_key)
		return error_set(error, EINVAL, "cannot read the zone's CA");
	return 0;
}

static bool add_extensions(X509 *certificate, const char *name)
{
	scoped_memory char *names = memory_printf("DNS:%s", name);
	const struct {
		int id;
		const char *value;
	} extensions[] = {
		{NID_basic_constraints, "critical,CA:FALSE"},
		{NID_key_usage, "critical,digitalSignature"},
		{NID_ext_key_usage, "serverAuth"},
		{NID_subject_alt_name, names},
		{NID_subject_key_identifier, "hash"},
		{NID_authority_key_identifier, "keyid:always"},
	};
	X509V3_CTX context = {0};
	bool is_sound = true;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (size_t i = 0; is_sound && i < ARRAY_LENGTH(extensions); i++) {
		X509_EXTENSION *extension =
			X509V3_EXT_nconf_nid(NULL, &context, extensions[i].id, extensions[i].value);

		is_sound = extension && X509_add_ext(certificate, extension, -1);
		X509_EXTENSION_free(extension);
	}
	return is_sound;
}

/* It begins a day early, for a zone whose clock is behind. */
static X509 *sign(const char *name)
{
	const char *common_name = strlen(name) <= ub_common_name ? name : "Alcove gateway";
	X509 *certificate = X509_new();
	BIGNUM *serial = BN_new();
	bool is_sound = certificate && serial && X509_set_version(certificate, X509_VERSION_3) &&
			BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
			BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
			X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate),
						   NID_commonName, MBSTRING_ASC,
						   (const unsigned char *)common_name, -1, -1, 0) &&
			X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
			X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
			X509_time_adj_ex(X509_getm_notAfter(certificate), LIFE_DAYS, 0, NULL) &&
			X509_set_pubkey(certificate, leaf_key) &&
			add_extensions(certificate, name) &&
			X509_sign(certificate, issuer_key, EVP_sha256());

	BN_free(serial);
	if (is_sound)
		return certificate;
	X509_free(certificate);
	return NULL;
}

bool certificates_present(SSL *ssl, const char *name)
{
	struct leaf *leaf = leaves;
	time_t now = time(NULL);

	for (struct leaf *each = leaves; each < leaves + ARRAY_LENGTH(leaves); each++) {
		if (!strcmp(each->name, name)) {
			leaf = each;
			break;
		}
		if (each->made < leaf->made)
			leaf = each;
	}
	if (strcmp(leaf->name, name) != 0 || !leaf->certificate ||
	    labs(now - leaf->made) >= DAY_SECONDS) {
		X509_free(leaf->certificate);
		*leaf = (struct leaf){.made = now, .certificate = sign(name)};
		(void)snprintf(leaf->name, sizeof(leaf->name), "%s", name);
	}
	return leaf->certificate &&
	       SSL_use_cert_and_key(ssl, leaf->certificate, leaf_key, NULL, true) == 1;
}

static struct root {
	unsigned char *der;
	long length;
	X509 *parsed; /* once it is in the store */
} *roots;

static size_t root_count;

/* Adds those in which the name occurs, or all for NULL. Returns whether there are any. */
static bool add_roots(X509_STORE *store, const X509_NAME *name)
{
	const unsigned char *wanted = (const unsigned char *)"";
	size_t length = 0;
	bool is_found = false;

	if (name && !X509_NAME_get0_der(name, &wanted, &length))
		return false;
	for (struct root *root = roots; root && root < roots + root_count; root++) {
		if (!memmem(root->der, (size_t)root->length, wanted, length))
			continue;
		is_found = true;
		if (root->parsed)
			continue;
		root->parsed = d2i_X509(NULL, &(const unsigned char *){root->der}, root->length);
		if (root->parsed && X509_STORE_add_cert(store, root->parsed))
			add_roots(store, X509_get_issuer_name(root->parsed));
	}
	return is_found;
}

static int verify(X509_STORE_CTX *check, void *store)
{
	STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(check);
	bool is_found = false;

	for (int i = 0; i < sk_X509_num(chain); i++)
		is_found |= add_roots(store, X509_get_issuer_name(sk_X509_value(chain, i)));
	/* Equal names can differ in their bytes. */
	if (!is_found)
		add_roots(store, NULL);
	ERR_clear_error();
	return X509_verify_cert(check);
}

void certificates_load_roots(SSL_CTX *context, const char *path)
{
	BIO *file = BIO_new_file(path, "r");
	char *kind, *header;
	struct root root = {0};

	while (file && PEM_read_bio(file, &kind, &header, &root.der, &root.length)) {
		if (!strcmp(kind, PEM_STRING_X509)) {
			roots = memory_resize(roots, (root_count + 1) * sizeof(root));
			roots[root_count++] = root;
		} else {
			OPENSSL_free(root.der);
		}
		OPENSSL_free(kind);
		OPENSSL_free(header);
	}
	BIO_free(file);
	ERR_clear_error();
	SSL_CTX_set_cert_verify_callback(context, verify, SSL_CTX_get_cert_store(context));
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
}
