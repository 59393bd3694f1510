/*
 * The patterns of --hide, in the syntax of gitignore(5). The last one that matches decides, and all
 * that lies in a hidden folder is hidden. A path is judged one name at a time.
 */
#ifndef ALCOVE_POLICY_HIDE_H
#define ALCOVE_POLICY_HIDE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define HIDE_MAX_PATTERNS 128

/* Starts zeroed. */
struct hide_rules {
	struct hide_pattern *each[HIDE_MAX_PATTERNS];
	size_t count;
};

/* A refusal gives the position of the fault. */
int hide_add(struct hide_rules *rules, const char *pattern, struct error *error);
int hide_check_pattern(const char *pattern, struct error *error);
void hide_free(struct hide_rules *rules);

/* How far each pattern has matched. Two folders with the same place hide the same names. */
struct hide_place {
	bool is_hidden;
	uint64_t reached[HIDE_MAX_PATTERNS];
};

#define HIDE_FOLDER 0x1	  /* the last name is one */
#define HIDE_ANY_CASE 0x2 /* as for a file system that folds case */

/* Steps a folder's place on to a name in it, and returns whether that is hidden. */
bool hide_step(const struct hide_rules *rules, struct hide_place *place, const char *name,
	       unsigned int flags);

/* The same from the top of a host directory, whose own path is empty. */
bool hide_walk(const struct hide_rules *rules, struct hide_place *place, const char *path,
	       unsigned int flags);

bool hide_is_same_place(const struct hide_rules *rules, const struct hide_place *one,
			const struct hide_place *other);

#endif
