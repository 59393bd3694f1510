/*
 * The file server's jail. It must act as any user of the files that it serves, so it keeps a few
 * capabilities, in a user namespace where they reach nothing else. Its mounts belong to the host's
 * namespace, so it cannot change them at all.
 */
#ifndef ALCOVE_SHARE_CONFINE_H
#define ALCOVE_SHARE_CONFINE_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * Makes tree the root, and /proc/self/fd the current folder. users is a user namespace in which
 * every id stays what it is. The caller is root, and has one thread.
 */
int confine_enter(const char *tree, int users, uid_t uid, struct error *error);

/* The last step. No memory can be mapped afterwards, and no device node or set-id file made. */
int confine_filter_calls(bool allows_set_id, struct error *error);

#endif
