/* The trees that dom0's file servers give the zone. */
#ifndef ALCOVE_INIT_STORAGE_SERVED_H
#define ALCOVE_INIT_STORAGE_SERVED_H

#include "base/error.h"

/* In init: mounts one for good, on its tag in the stage, unless it is there. */
int served_mount(const char *tag, struct error *error);

#endif
