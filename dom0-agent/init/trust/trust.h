/*
 * Makes a workload's TLS clients trust the zone's own CA (ALCOVE_SPEC_TRUST). Each function does
 * nothing if the spec has no CA.
 */
#ifndef ALCOVE_INIT_TRUST_TRUST_H
#define ALCOVE_INIT_TRUST_TRUST_H

#include "base/error.h"
#include "protocol/spec.h"

/* In init, with the first container's spec, which lasts as long as the zone. */
void trust_prepare(const struct spec *first);

/* In init: makes a folder to lay over the image. The layer stays NULL if there is no CA. */
int trust_make_layer(const struct spec *container, const char *image, const char **layer,
		     struct error *error);

/*
 * In a container's first process, in its root, before its mounts: serves the stores that no layer
 * has. scratch is what trust_open_scratch() gave while init's root was in sight.
 */
int trust_open_scratch(const struct spec *container);
void trust_cover_stores(const struct spec *container, int scratch);

/*
 * Posts the CA, and a bundle of it and the roots that the container has now. Runs inside the
 * container, before each workload.
 */
int trust_publish(const struct spec *container, bool is_first, struct error *error);

void trust_set_variables(const struct spec *container);

#endif
