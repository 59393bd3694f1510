/* Goes over the paths at which a review mount may differ from the host's tree, and no others. */
#ifndef ALCOVE_INIT_REVIEW_WALK_H
#define ALCOVE_INIT_REVIEW_WALK_H

#include "init/review/bases.h"

struct walk_step {
	const struct layers *layers;
	const char *path;
	struct stat view, upper, lower;
	/* The path is a folder that shows the lower layer's through it. */
	bool is_merged;
	/* It lies beneath one that is not, so that it cannot follow the host by itself. */
	bool is_within;
	/* It is a renamed folder that still shows its old place; it is or lies in such a one. */
	bool is_tied, is_in_tie;
	/* Where to read it: the view, or the upper layer while the view has it stale. */
	int layer;
	struct alcove_review_base base;
	bool has_folders_base; /* unless it has a record of its own */
};

/* Returns 0 to go on. Anything else ends the walk, and is its result. */
typedef int walk_visitor(const struct walk_step *step, void *context, struct error *error);

/* A folder comes before what is in it. */
int walk_changes(const struct layers *layers, walk_visitor *visit, void *context,
		 struct error *error);

#endif
