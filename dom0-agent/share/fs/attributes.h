/* The requests about a file's attributes, extended attributes, access lists and file system. */
#ifndef ALCOVE_SHARE_FS_ATTRIBUTES_H
#define ALCOVE_SHARE_FS_ATTRIBUTES_H

#include "share/fs/request.h"

/* The path by which a folder's mode is changed. The filter knows it by its address. */
extern const char attributes_this_folder[];

request_handler attributes_get, attributes_set, attributes_get_extended, attributes_list_extended,
	attributes_set_extended, attributes_remove_extended, attributes_get_file_system;

/* Before a change to a file's contents, owner or access list. Returns 0, or -1 with errno. */
int attributes_drop_set_id(struct node *node, int fd);

#endif
