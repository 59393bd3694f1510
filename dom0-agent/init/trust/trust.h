/*
 * Makes a workload's TLS clients trust the zone's own CA (ALCOVE_SPEC_TRUST). A function that
 * takes a container does nothing if that has no CA.
 */
#ifndef ALCOVE_INIT_TRUST_TRUST_H
#define ALCOVE_INIT_TRUST_TRUST_H

#include "base/error.h"
#include "protocol/spec.h"

/* In init. Left in the spec, the host's roots would slow every search of it. */
void trust_take_roots(struct spec *spec);

/* For a template that has been given roots: does what it can of the next without a CA. */
int trust_prepare_layer(const char *image, struct error *error);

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
