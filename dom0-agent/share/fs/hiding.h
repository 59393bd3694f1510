/*
 * Keeps what --hide matches from the zone. A file is judged by the path that dom0's kernel has for
 * it now, and not by the names that the server knows, which a zone can keep out of date.
 */
#ifndef ALCOVE_SHARE_FS_HIDING_H
#define ALCOVE_SHARE_FS_HIDING_H

#include "policy/hide.h"
#include "share/fs/nodes.h"

extern struct hide_rules hiding_rules;

/* For one that the host has moved since the zone came to know it. */
bool hiding_hides_node(struct node *node);

/* What has that name now. */
bool hiding_hides_name(struct node *folder, const char *name);
/* That too, and a file of this kind if it had the name. */
bool hiding_bars_name(struct node *folder, const char *name, bool is_folder);

/* Returns 0, or the error for a move that would show, hide or replace a hidden file. */
int hiding_check_move(struct node *from, const char *name, struct node *to, const char *new_name);

/* A folder's path is read once, until this is called. */
void hiding_forget_paths(void);

void hiding_stop(void);

#endif
