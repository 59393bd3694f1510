/* The client's end of an exec that init's own code serves, as files to read and write. */
#ifndef ALCOVE_PROTOCOL_ERRAND_H
#define ALCOVE_PROTOCOL_ERRAND_H

#include <stdio.h>

#include "protocol/stream.h"
#include "protocol/tree/notes.h"
#include "protocol/vmm.h"

/* Starts zeroed, but for the stream. */
struct errand {
	int fd;
	struct stream_frame frame;
	size_t unread; /* bytes at the end of the frame */
	bool has_ended;
	struct vmm_exit exit; /* zero unless a valid one came */
	/* The zone's error, or else its notes. */
	char remarks[(TREE_NOTES_MAX_LINES + 1) * TREE_NOTE_BYTES];
};

/* The exec's output for "r", and its input for "w". Returns NULL with errno. */
FILE *errand_open(struct errand *errand, const char *mode);

/* Fails with the zone's error. */
int errand_await_exit(struct errand *errand, struct error *error);

#endif
