/* For "alcove top", in an image that may have no ps. */
#ifndef ALCOVE_INIT_CONTAINER_PROCESS_LIST_H
#define ALCOVE_INIT_CONTAINER_PROCESS_LIST_H

#include <stdio.h>

#include "base/error.h"

/* All that /proc shows but the caller, as ALCOVE_SPEC_SURVEY has it. */
int process_list_write(FILE *output, struct error *error);

#endif
