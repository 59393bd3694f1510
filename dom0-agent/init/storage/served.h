/* The trees that dom0's file servers give the zone. */
#ifndef ALCOVE_INIT_STORAGE_SERVED_H
#define ALCOVE_INIT_STORAGE_SERVED_H

#include <stdbool.h>

#include "base/error.h"

/* In init: mounts one for good, on its tag in the stage, unless it is there. */
int served_mount(const char *tag, bool is_overlaid, struct error *error);

/* That starts its refresher too, but for an overlaid tree, whose overlays must come first. */
int served_refresh(const char *tag, bool is_overlaid, struct error *error);

#endif
