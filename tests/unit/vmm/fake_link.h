/* A real stack, with the test as its zone on one side and as its broker on the other. */
#ifndef ALCOVE_TESTS_FAKE_LINK_H
#define ALCOVE_TESTS_FAKE_LINK_H

#include "stack/stack.h"

#define FAKE_REMOTE_ADDRESS 0xc6336402
#define FAKE_REMOTE_PORT 443
#define FAKE_LINK_MAX_FRAMES 256

struct fake_segment {
	uint16_t zone_port;
	struct segment header;
	size_t length;
	uint8_t *payload;
};

extern struct fake_link {
	struct stack stack;
	struct wire broker;
	size_t buffers; /* how many more frames the zone has room for */
	size_t count;	/* of the segments that it has been given */
	struct fake_segment segments[FAKE_LINK_MAX_FRAMES];
} fake_link;

void fake_link_open(void);
void fake_link_close(void);

/* Serves the stack's sockets until none is ready. Its timer is left to the test. */
void fake_link_serve(void);

void fake_link_send_frame(const void *bytes, size_t length);
void fake_link_send(const struct fake_segment *segment);

/* Takes one out of those given. Its payload lasts until the next call. */
struct fake_segment fake_link_take(size_t index);

/* Connected, and not blocking. A TCP one needs a kernel that can peek at an offset. */
void fake_link_make_pair(bool is_tcp, int pair[2]);

#endif
