/* The CAs that a server's certificate must lead to. */
#ifndef ALCOVE_GATEWAY_OPENER_ROOTS_H
#define ALCOVE_GATEWAY_OPENER_ROOTS_H

#include <openssl/ssl.h>

/* Reads a bundle in PEM. If that cannot be read, the context trusts nobody. */
void roots_load(SSL_CTX *context, const char *path);

#endif
