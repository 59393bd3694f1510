/* For "alcove diff": the paths in which a zone's root differs from its image. */
#ifndef ALCOVE_INIT_COMMIT_CHANGES_H
#define ALCOVE_INIT_COMMIT_CHANGES_H

#include "init/commit/layer.h"

/* As ALCOVE_SPEC_SURVEY has it. */
int changes_write(const struct layer_plan *plan, FILE *output, struct error *error);

#endif
