/*
 * What the zone is told about a file, and for how long it may believe it: without end if any change
 * would raise an event, and otherwise not at all. So a mark always comes before the answer.
 *
 * Each returns 0 or an errno value.
 */
#ifndef ALCOVE_SHARE_FS_DESCRIBE_H
#define ALCOVE_SHARE_FS_DESCRIBE_H

#include <linux/fuse.h>

#include "share/fs/nodes.h"

/* A year. */
#define DESCRIBE_FOR_GOOD_SECONDS (365ULL * 24 * 3600)

enum describe_way {
	DESCRIBE_AND_OPEN, /* it is about to be used */
	DESCRIBE_BRIEFLY,
	DESCRIBE_IF_KNOWN, /* fails with ENOENT for a file that has no node */
};

/* Counts a look-up, like the next. */
int describe_name(struct node *folder, const char *name, enum describe_way way,
		  struct fuse_entry_out *entry);

/* status is the node's, as of now. The name may be cached if its folder is given. */
void describe_entry(const struct node *folder, struct node *node, struct statx *status,
		    struct fuse_entry_out *entry);

int describe_node(struct node *node, struct fuse_attr_out *answer);

/* For a ghost, or to make one of a node that cannot be reached. */
struct fuse_attr describe_ghost(const struct node *node);

/* Marks it if it needs that and can have it. Returns whether its names may be cached. */
bool describe_watch_folder(struct node *folder);

/* Gives a file a mark of its own. Returns whether it has one. */
bool describe_watch_file(struct node *node);

/* Whether a change to the file would raise an event. */
bool describe_is_watched(const struct node *node, const struct statx *status);

uint64_t describe_fingerprint(const struct statx *status);

/* Takes the fingerprint anew. Returns whether someone other than the zone has changed the file. */
bool describe_note(struct node *node, const struct statx *status);

#endif
