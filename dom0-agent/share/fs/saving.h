/*
 * What a new server needs to go on with a zone's kernel: the ids by which that knows files, the
 * names that led to them, and the corrections that it has yet to get. The new server finds each
 * file again by its name. One that is gone or replaced is stale, as if it had been deleted; a
 * folder is taken by its name alone. It then rechecks all, as after lost events. This is a stored
 * format.
 */
#ifndef ALCOVE_SHARE_FS_SAVING_H
#define ALCOVE_SHARE_FS_SAVING_H

#include "base/byte_queue.h"
#include "base/error.h"

/*
 * Appends it. The requests that are still kept afterwards have had no effect, and the new server
 * must be given them again. Fails if the zone holds what no other server could have.
 */
int saving_write(struct byte_queue *state, struct error *error);

/* For a server that has taken no request. It uses the state up. */
int saving_read(struct byte_queue *state, struct error *error);

#endif
