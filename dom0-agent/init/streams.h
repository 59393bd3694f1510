/* A process's standard streams: pipes or a terminal on one side, the VMM on the other. */
#ifndef ALCOVE_INIT_STREAMS_H
#define ALCOVE_INIT_STREAMS_H

#include "base/error.h"
#include "init/pump.h"
#include "protocol/spec.h"

#define STREAM_COUNT 3

struct streams {
	struct pump pumps[STREAM_COUNT];
	int sockets[STREAM_COUNT]; /* until their pumps start */
	int master;		   /* of the terminal, or -1 */
	int slave;		   /* held, so that a process may close its own and live on */
};

/* Fills child_ends, for the caller to close. Call streams_close() whether or not this fails. */
int streams_open(struct streams *streams, uint32_t process, const struct spec *spec,
		 int child_ends[STREAM_COUNT], struct error *error);

/* Takes over the master of the terminal that the child has opened. */
void streams_use_terminal(struct streams *streams, int master);
void streams_resize(const struct streams *streams, const struct alcove_window *window);

void streams_drain(struct streams *streams);
bool streams_have_output(const struct streams *streams);
void streams_close(struct streams *streams);

#endif
