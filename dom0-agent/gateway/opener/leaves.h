/* The certificates that the zone is shown, signed by its own CA. */
#ifndef ALCOVE_GATEWAY_OPENER_LEAVES_H
#define ALCOVE_GATEWAY_OPENER_LEAVES_H

#include <openssl/ssl.h>

#include "protocol/gateway.h"

int leaves_setup(const struct gateway_ca *ca, struct error *error);

/* Gives a server's end its certificate and key for a normalised name. */
bool leaves_present(SSL *ssl, const char *name);

#endif
