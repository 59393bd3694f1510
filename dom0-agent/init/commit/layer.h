/* Turns what an overlay's upper folder holds into an OCI layer for the image beneath it. */
#ifndef ALCOVE_INIT_COMMIT_LAYER_H
#define ALCOVE_INIT_COMMIT_LAYER_H

#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "init/trust/der.h"

struct layer_plan {
	int upper, image;
	/* Paths from the top, with no link in them. There the image stays as it is. */
	LIST_OF(char *) left_out;
	struct span certificate; /* the zone's CA, or empty */
};

int layer_write(const struct layer_plan *plan, FILE *output, struct error *error);

#endif
