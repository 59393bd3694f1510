/*
 * A folder that the zone has renamed still shows what the host has at its old place. That must end
 * before the host's folder is written to, or shows again under its own name.
 */
#ifndef ALCOVE_INIT_REVIEW_RENAMED_H
#define ALCOVE_INIT_REVIEW_RENAMED_H

#include "init/review/walk.h"

/* Copies what such folders hold to the zone's disk. Returns whether there are any, or -1. */
int renamed_copy(const struct layers *layers, struct error *error);

/* Copies, and then unties them. The workload must be frozen, or it could rename more meanwhile. */
int renamed_untie(const struct layers *layers, struct error *error);

#endif
