/* Makes a workload's TLS clients trust the zone's own CA (ALCOVE_SPEC_TRUST). */
#ifndef ALCOVE_INIT_CONTAINER_TRUST_H
#define ALCOVE_INIT_CONTAINER_TRUST_H

#include "base/error.h"
#include "protocol/spec.h"

/*
 * Posts the CA, and a bundle of it and the roots that the container has now. Runs inside the
 * container, before each workload. Does nothing if the spec has no CA.
 */
int trust_publish(const struct spec *container, bool is_first, struct error *error);

void trust_set_variables(const struct spec *container);

#endif
