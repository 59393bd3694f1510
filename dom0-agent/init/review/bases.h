/*
 * For each path that the zone has changed, the host's file from which it departed. The overlay
 * keeps no such thing, so it is noted just before the zone sees a change of the host's: a path that
 * is new in the upper layer then was changed after the previous such moment.
 */
#ifndef ALCOVE_INIT_REVIEW_BASES_H
#define ALCOVE_INIT_REVIEW_BASES_H

#include <alcove/review.h>

#include "init/review/layers.h"

#define scoped_bases __attribute__((cleanup(bases_free)))

/* Starts zeroed. */
struct bases {
	uint64_t moment_ns;
	void *tree; /* for tsearch() */
};

/* A record that cannot be read counts as none, which makes conflicts and hides none. */
void bases_load(const struct layers *layers, struct bases *bases);
void bases_free(struct bases *bases);

/* since_ns is for a path with no record of its own. */
struct alcove_review_base bases_find(const struct bases *bases, const char *path,
				     uint64_t since_ns);

/* Notes what is new in the upper layer, and waits for no file server. 0 keeps the last moment. */
void bases_note(const struct layers *layers, uint64_t moment_ns);

/* Takes the run's first moment, before the zone has seen anything of the host's. */
void bases_begin(const struct layers *layers);

struct rebase {
	const char *path;
	/* The host's file is now the one to depart from. Where the view follows it, none is. */
	const struct stat *lower;
	/* Or else: the base of a change that stays, and so must not follow its folder's. */
	const struct alcove_review_base *kept;
};

/* If the list has every changed path, records of others go: their changes have been undone. */
void bases_renew(const struct layers *layers, const struct rebase *rebases, size_t count,
		 bool has_every_path);

#endif
