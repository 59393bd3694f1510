/*
 * What a zone's CA leaves on the zone's own disk once the workload has rewritten a trust store, as
 * update-ca-certificates does. None of it belongs in an image.
 */
#ifndef ALCOVE_INIT_TRUST_TRACES_H
#define ALCOVE_INIT_TRUST_TRACES_H

#include "init/trust/der.h"

#define TRACES_MAX_STORE_BYTES (4 << 20)

/* Whether a path, or a link's target, names a file of stores.c's or one that is made from it. */
bool traces_is_own_name(const char *path);

/*
 * Fills result, which starts empty, with the file less the certificate: PEM text, a Java store, or
 * the certificate alone. Returns false if it is none of those, or does not hold it.
 */
bool traces_remove(struct span file, struct span certificate, struct byte_queue *result);

#endif
