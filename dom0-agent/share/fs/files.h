/*
 * The requests about open files. Writes go through to the host at once. The zone keeps a file's
 * pages from one opening to the next only while nothing can have changed it unnoticed.
 */
#ifndef ALCOVE_SHARE_FS_FILES_H
#define ALCOVE_SHARE_FS_FILES_H

#include "share/fs/request.h"

/* Handle 0 is that of a file that is not the host's. It is empty. */
request_handler files_open, files_create, files_make_temporary, files_release, files_read,
	files_write, files_allocate, files_seek, files_copy;

#endif
