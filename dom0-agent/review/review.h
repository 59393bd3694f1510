/*
 * One look at a zone's review mounts. The zone's export is only its word for what it would like the
 * host to have. What that would change is found here, from the host's own files, and the bytes that
 * are shown or written are those of this one export.
 */
#ifndef ALCOVE_REVIEW_REVIEW_H
#define ALCOVE_REVIEW_REVIEW_H

#include <alcove/init.h>
#include <alcove/review.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/digest.h"
#include "base/json.h"
#include "policy/hide.h"
#include "protocol/review.h"

/* Where a new file waits for its name. The zone's id follows, since several may apply at once. */
#define REVIEW_DRAFT_PREFIX ".alcove-apply-"

struct source {
	const char *path, *target;
	const cJSON *covered; /* the first of the paths that the zone mounts something over */
	int fd;
};

/* What the user named: a path from the top of a source, or "" for all of it. */
struct scope {
	uint32_t mount;
	char *path;
};

struct item {
	/* The zone's word. */
	uint32_t mount, number; /* the latter is its place in the export */
	char *path;
	mode_t mode; /* 0 if it has none */
	char *target;
	uint64_t size, offset; /* in the spool */
	struct digest digest;
	struct alcove_review_base base;
	struct item *parent;

	/* What that means for the host. */
	struct {
		mode_t mode;
		uint64_t inode, size, mtime_ns, ctime_ns;
	} host;
	char status;	      /* A, M, D, or 0 for no change */
	const char *left_out; /* why it is never applied, or NULL */
	const char *conflict; /* what the host has done meanwhile, or NULL */
	const char *hazard;   /* see hazards.h; for files, only when they are shown */
	bool is_blocked;      /* by a conflict that not even force overrides */
	bool is_chosen;
	bool is_implied; /* a folder whose change goes without saying */
	bool is_done;
	uint32_t changes_within, deletions_within;
};

struct review {
	enum review_action action;
	char draft_name[sizeof(REVIEW_DRAFT_PREFIX) + 12];
	struct source sources[ALCOVE_MAX_REVIEWS];
	size_t source_count;
	struct hide_rules hidden;
	LIST_OF(struct scope) scopes;
	bool is_whole; /* the user named no path */
	bool lacks_shown_change;
	int spool; /* has the bytes of the chosen files, or is -1 */
	/* By mount and path, and so a folder comes before what is in it. */
	LIST_OF(struct item) items;
};

#define for_each_item(item, review)                                                                \
	for (struct item * (item) = (review)->items.each;                                          \
	     (item) && (item) < (review)->items.each + (review)->items.count; (item)++)

#define for_each_item_backwards(item, review)                                                      \
	for (struct item * (item) = (review)->items.count                                          \
					    ? (review)->items.each + (review)->items.count - 1     \
					    : NULL;                                                \
	     (item); (item) = (item) == (review)->items.each ? NULL : (item) - 1)

/* Opens the job's sources with the caller's rights, and finds the paths that the user named. */
int review_open(struct review *review, const cJSON *job, struct error *error);
void review_close(struct review *review);

bool review_is_within(const char *top, const char *path);
bool review_is_named(const struct review *review, uint32_t mount, const char *path);

/* The order of the items, for qsort(). Once they are in it, they can be found. */
int review_compare_items(const void *left, const void *right);
struct item *review_find(const struct review *review, uint32_t mount, const char *path);

/* Follows no link, and never leaves the source. Returns -1 with errno. */
int review_open_beneath(const struct source *source, const char *path, int flags);

/* The host's whole path as one printable line, to be freed. */
char *review_name(const struct review *review, const struct item *item);
void review_remark(const struct review *review, const struct item *item, const char *kind,
		   const char *text);

static inline bool review_is_listed(const struct item *item)
{
	return item->status && item->is_chosen && !item->is_implied;
}

#endif
