/* Turns what an overlay's upper folder holds into an OCI layer for the image beneath it. */
#ifndef ALCOVE_INIT_COMMIT_LAYER_H
#define ALCOVE_INIT_COMMIT_LAYER_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/error.h"
#include "init/trust/der.h"

struct layer_plan {
	int upper, image;
	/* Paths from the top, with no link in them. There the image stays as it is. */
	LIST_OF(char *) left_out;
	struct span certificate; /* the zone's CA, or empty */
	bool is_whole;		 /* the layer is for no image, so it has all the files */
};

int layer_write(const struct layer_plan *plan, FILE *output, struct error *error);

bool layer_leaves_out(const struct layer_plan *plan, const char *path);

/* Whether a file of the upper layer does no more than hide the image's. */
bool layer_hides_only(const struct stat *upper);

/*
 * The image's folder that shows through one of the upper layer, given that of its parent. Either
 * may be NULL, for none. To be freed.
 */
char *layer_find_origin(const struct layer_plan *plan, const char *parent_origin, const char *path);

#endif
