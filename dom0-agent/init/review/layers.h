/*
 * A review mount is an overlay. Its lower layer is the host's tree, which the zone cannot write,
 * and its upper one lies on the zone's disk. What the workload sees is the view.
 *
 * Paths in this folder start at the top of a mount, whose own is ".".
 */
#ifndef ALCOVE_INIT_REVIEW_LAYERS_H
#define ALCOVE_INIT_REVIEW_LAYERS_H

#include <alcove/init.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/error.h"

#define LAYERS_VIEW_PREFIX "review-" /* beneath MOUNTING_STAGE, before the mount's number */
#define LAYERS_OPAQUE "trusted.overlay.opaque"
#define LAYERS_REDIRECT "trusted.overlay.redirect"

struct layers {
	int home; /* the folder on the disk */
	int upper, lower, view;
	char *target; /* where the workload has it */
};

extern struct all_layers {
	struct layers each[ALCOVE_MAX_REVIEWS];
	size_t count;
} all_layers;

/* Mounts one, once its lower layer is served. */
int layers_add(size_t number, const char *path, struct error *error);

/* For a child of init's that runs no program: closes all but these and the standard streams. */
void layers_close_others(void);

/* Linux expects no layer to change under an overlay. This drops all that is not in use. */
void layers_forget(const struct layers *layers);

/* Each follows no link on the way. A status is all zeroes for a file that is not there. */
int layers_open(int layer, const char *path, int flags);
int layers_open_cached(int layer, const char *path);
int layers_stat(int layer, const char *path, struct stat *status);

/* Whether a folder of the upper layer shows nothing of what the lower has at its place. */
bool layers_is_opaque(int upper_folder);

/* Until the result is closed. Whatever init looks up in the view seems to be in use. */
int layers_lock_view(const struct layers *layers);

bool layers_is_beneath(const char *folder, const char *path);

/* To be freed. */
char *layers_join(const char *folder, const char *name);

static inline uint64_t layers_ctime_ns(const struct stat *status)
{
	return (uint64_t)status->st_ctim.tv_sec * 1000000000 + (uint64_t)status->st_ctim.tv_nsec;
}

#endif
