/*
 * Trust, both ways: the certificates that the zone is shown, signed by its own CA, and the CAs that
 * a server's certificate must lead to.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_CERTIFICATES_H
#define ALCOVE_GATEWAY_INTERCEPTOR_CERTIFICATES_H

#include <openssl/ssl.h>

#include "protocol/gateway.h"

int certificates_setup(const struct gateway_ca *ca, struct error *error);

/* Gives a server's end its certificate and key for a normalised name. */
bool certificates_present(SSL *ssl, const char *name);

/* Reads a bundle in PEM. If that cannot be read, the context trusts nobody. */
void certificates_load_roots(SSL_CTX *context, const char *path);

#endif
