#include "agent/features/identity/upstream.h"

#include <fcntl.h>
#include <openssl/x509v3.h>
#include <sys/param.h>

#include "agent/features/identity/x509.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"

/* Zones are sent the certificates, in one message. */
#define MAX_FILE_BYTES (32 << 10)

static void append(char **pem, const X509 *certificate)
{
	scoped_memory char *before = *pem, *added = svid_format(certificate);

	*pem = memory_printf("%s%s", before, added);
}

/* The file may have them in any order. A further root is one that the fleet is moving to or from.
 */
static void sort_certificates(STACK_OF(X509) *chain, struct upstream *upstream)
{
	X509 *next = upstream->certificate;

	upstream->intermediates = memory_zeroed(1);
	upstream->roots = memory_zeroed(1);
	upstream->expiry = INT64_MAX;
	for (int i = 0; i < sk_X509_num(chain); i++)
		if (X509_self_signed(sk_X509_value(chain, i), false) == 1)
			append(&upstream->roots, sk_X509_value(chain, i));
	for (int steps = 0; next && steps < sk_X509_num(chain); steps++) {
		X509 *subject = next;

		upstream->expiry = MIN(upstream->expiry, svid_expiry(subject));
		if (X509_self_signed(subject, false) == 1)
			break;
		append(&upstream->intermediates, subject);
		next = NULL;
		for (int i = 0; !next && i < sk_X509_num(chain); i++)
			if (X509_check_issued(sk_X509_value(chain, i), subject) == X509_V_OK)
				next = sk_X509_value(chain, i);
	}
}

int upstream_load(const struct identity_settings *settings, struct upstream *upstream,
		  struct error *error)
{
	const char *path = settings->ca_file, *key_path = settings->ca_key_file;

	*upstream = (struct upstream){0};
	if (!*path)
		return 0;

	scoped_memory char *pem = file_read_text(AT_FDCWD, path, MAX_FILE_BYTES, error);
	scoped_memory char *key =
		pem ? file_read_text(AT_FDCWD, key_path, MAX_FILE_BYTES, error) : NULL;

	if (!key)
		return -1;

	scoped_chain STACK_OF(X509) *chain = svid_parse_chain(pem);

	if (!chain)
		return error_set(error, EINVAL, "%s must hold certificates in PEM", path);
	upstream->key = svid_parse_key(key);
	if (!upstream->key)
		return error_set(error, EINVAL, "%s must hold a key in PEM, with no pass phrase",
				 key_path);
	for (int i = 0; !upstream->certificate && i < sk_X509_num(chain); i++)
		if (X509_check_private_key(sk_X509_value(chain, i), upstream->key))
			upstream->certificate = X509_dup(sk_X509_value(chain, i));
	if (!upstream->certificate)
		return error_set(error, EINVAL, "%s has no certificate for the key in %s", path,
				 key_path);
	sort_certificates(chain, upstream);
	if (!*upstream->roots)
		return error_set(error, EINVAL, "%s lacks the root certificate; append it", path);
	return 0;
}

void upstream_release(struct upstream *upstream)
{
	EVP_PKEY_free(upstream->key);
	X509_free(upstream->certificate);
	free(upstream->intermediates);
	free(upstream->roots);
	*upstream = (struct upstream){0};
}
