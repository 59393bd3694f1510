/* Which extended attributes a received file gets. */
#ifndef ALCOVE_LIB_TREE_ATTRIBUTES_H
#define ALCOVE_LIB_TREE_ATTRIBUTES_H

#include "lib/tree_notes.h"
#include "lib/xattr_list.h"

/* Notes each that it leaves out, or that the file refuses, under that path. */
void tree_attributes_set(const struct xattr_list *list, struct xattr_holder holder, bool is_trusted,
			 const char *path, struct tree_notes *notes);

#endif
