/*
 * The places in a root file system where TLS clients look for certificates by themselves. All here
 * work on the caller's own root, and pass over whatever is not as expected.
 */
#ifndef ALCOVE_INIT_TRUST_STORES_H
#define ALCOVE_INIT_TRUST_STORES_H

#include "init/trust/der.h"
#include "protocol/spec.h"

struct trust {
	const struct spec *container;
	const char *pem;
	struct byte_queue certificate;
	char hashed_name[sizeof("01234567.0")];
	const char *roots; /* for a root with no bundle, which is left so if this is NULL */
	/* NULL in a draft of a layer. Otherwise it says whether a folder may be written, having
	 * made it so. */
	bool (*open_up)(const char *folder);
};

/* Appends a regular file that is not empty, or returns false. */
bool stores_read(const char *path, struct byte_queue *contents);
bool stores_read_bundle(struct byte_queue *contents);

/* That same bundle, until the next exec, if it ends with the CA. Otherwise an empty span. */
struct span stores_map_bundle(const char *pem);

/* In a draft, before any CA: gives the layer its own bundles, made of the roots if need be. */
void stores_copy_bundles(const char *roots);

/* Adds the CA to each store that lacks it. */
void stores_add_ca(const struct trust *trust);

/* For pip and for nested engines, which no store can serve. */
void stores_add_helpers(const struct trust *trust);

#endif
