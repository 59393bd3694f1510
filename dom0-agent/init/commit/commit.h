/* The exec that serves ALCOVE_SPEC_COMMIT. It runs among init's own mounts. */
#ifndef ALCOVE_INIT_COMMIT_COMMIT_H
#define ALCOVE_INIT_COMMIT_COMMIT_H

#include "protocol/spec.h"

/* Whether the exec freezes the workload, which init must then thaw when it has ended. */
bool commit_freezes(const struct spec *spec);

/* Writes the layer to standard output. */
int commit_run(const struct spec *spec, struct error *error);

#endif
