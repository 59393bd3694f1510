/*
 * OpenSSL takes longer to parse a whole bundle than a zone takes to start, and the jail has no
 * folder in which to look one root up. So roots wait as DER until a chain names them.
 */
#include "gateway/opener/roots.h"

#include <openssl/err.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"

static struct root {
	unsigned char *der;
	long length;
	X509 *parsed; /* once it is in the store */
} * roots;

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

void roots_load(SSL_CTX *context, const char *path)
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
