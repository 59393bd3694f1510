/* Which extended attributes a received file gets. */
#ifndef ALCOVE_PROTOCOL_TREE_ATTRIBUTES_H
#define ALCOVE_PROTOCOL_TREE_ATTRIBUTES_H

#include "base/xattr_list.h"
#include "protocol/tree/notes.h"

/* Notes each that it leaves out, or that the file refuses, under that path. */
void tree_attributes_set(const struct xattr_list *list, struct xattr_holder holder, bool is_trusted,
			 const char *path, struct tree_notes *notes);

#endif
