/*
 * The requests that look names up, make them, move them and remove them. The zone's kernel has
 * judged the caller's rights, so the server only lends it the caller's ids.
 */
#ifndef ALCOVE_SHARE_FS_NAMING_H
#define ALCOVE_SHARE_FS_NAMING_H

#include "share/fs/nodes.h"
#include "share/fs/request.h"

request_handler naming_look_up, naming_make_node, naming_make_folder, naming_make_symlink,
	naming_link, naming_unlink, naming_remove_folder, naming_rename, naming_read_link;

/* Returns the folder's descriptor, if a file of that mode may get the name; or -1 with errno. */
int naming_prepare(struct request *request, const char *name, mode_t mode);

#endif
