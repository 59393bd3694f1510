/*
 * A stream is a socket between a client and a VMM that carries one process's input, output and
 * exit. The agent only makes it. Each frame is a struct stream_header, then its payload.
 *
 * Closing the socket detaches. A client that does not read holds up the process's output, as a
 * pipe would. If the socket ends before STREAM_EXIT, the VMM was killed.
 */
#ifndef ALCOVE_PROTOCOL_STREAM_H
#define ALCOVE_PROTOCOL_STREAM_H

#include <stddef.h>
#include <stdint.h>

#define STREAM_MAX_PAYLOAD_BYTES 65536

enum stream_type {
	STREAM_STDIN = 0,  /* to the VMM; an empty one is the end of input */
	STREAM_STDOUT = 1, /* from the VMM; also all of a terminal's output */
	STREAM_STDERR = 2,
	STREAM_EXIT = 3, /* from the VMM, last: see vmm_exit_from_frame() */
	/* To the VMM. These queue behind unread input; the requests of the same name do not. */
	STREAM_SIGNAL = 4, /* uint32_t */
	STREAM_RESIZE = 5, /* struct alcove_window */
};

struct stream_header {
	uint32_t type;
	uint32_t length;
};

struct stream_frame {
	struct stream_header header;
	char payload[STREAM_MAX_PAYLOAD_BYTES];
};

/* Blocks. Returns 0, or -1 with errno; never raises SIGPIPE. */
int stream_send(int fd, enum stream_type type, const void *payload, size_t length);

/* Blocks. Returns 1 with a frame, 0 at the end of the socket, or -1 with errno. */
int stream_receive(int fd, struct stream_frame *frame);

#endif
