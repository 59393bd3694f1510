/*
 * How a node's file is reached.
 *
 * A node holds no descriptor as a rule, so that their number does not grow with the tree. It is
 * opened again through a name, one component at a time, and must prove to be the same file. Recent
 * descriptors are kept, and so is that of a file that no name leads to.
 */
#ifndef ALCOVE_SHARE_FS_DESCRIPTORS_H
#define ALCOVE_SHARE_FS_DESCRIPTORS_H

#include <linux/openat2.h>

#include "share/fs/nodes.h"

/* A filter cannot read what a call points to, so it knows this by its address. */
extern const struct open_how nodes_open_how;

/* These return -1 with errno, which is ESTALE if no name leads to the file any more. */
int node_fd(struct node *node);
int node_stat(struct node *node, struct statx *status);
/* A new descriptor, to be closed. */
int node_reopen(struct node *node, int flags);

/* Opens a name with O_PATH, following no link. */
int nodes_open_name(int folder, const char *name);
/* Takes over such a descriptor of its file. */
void node_keep_fd(struct node *node, int fd);

/* Makes its descriptor the most recent. Also due when its names change, which may pin it. */
void node_use_fd(struct node *node);
void node_close_fd(struct node *node);

/* Closes all but the recent ones. */
void descriptors_trim(void);

#endif
