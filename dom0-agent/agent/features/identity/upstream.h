/* The operator's own CA, under which this host's keys hang. */
#ifndef ALCOVE_AGENT_FEATURES_IDENTITY_UPSTREAM_H
#define ALCOVE_AGENT_FEATURES_IDENTITY_UPSTREAM_H

#include <openssl/evp.h>

#include "agent/host/settings.h"

/* All zeroes if there is none. */
struct upstream {
	EVP_PKEY *key;
	X509 *certificate;	     /* that key's */
	char *intermediates, *roots; /* PEM */
	int64_t expiry;		     /* the first of any certificate on the way to a root */
};

/* Release it whether or not this fails. */
int upstream_load(const struct identity_settings *settings, struct upstream *upstream,
		  struct error *error);
void upstream_release(struct upstream *upstream);

#endif
