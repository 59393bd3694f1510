/* Takes settled paths out of the upper layer, behind the overlay's back. */
#ifndef ALCOVE_INIT_REVIEW_DROP_H
#define ALCOVE_INIT_REVIEW_DROP_H

#include "init/review/bases.h"

enum fate {
	FATE_OPEN,
	FATE_CHOSEN,
	FATE_DROPPED,
	FATE_PINNED, /* it cannot go, though what is in it may */
};

struct place {
	char *path;
	struct stat view, lower;
	struct alcove_review_base base;
	bool is_merged, is_tied;
	bool is_settled; /* it was applied or discarded, and has not changed since */
	bool is_applied; /* even if it has changed since */
	bool is_discarded;
	bool has_judged_base; /* that of its folder, which was applied or discarded */
	enum fate fate;
};

/* The workload must be frozen. The places are in the walk's order, and each learns its fate. */
int drop_settled(const struct layers *layers, struct place *first, struct place *end,
		 struct error *error);

/* Deletes what was dropped, for which the workload need not wait. Call it beforehand too. */
void drop_empty_trash(const struct layers *layers);

#endif
