/*
 * Scrubs streams that are made of messages, so that each arrives whole and at once. Both calls
 * take what they can from the queue, and return false at a message that they cannot look into.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_FRAMING_H
#define ALCOVE_GATEWAY_INTERCEPTOR_FRAMING_H

#include "gateway/interceptor/scrubber.h"

/* Starts zeroed. */
struct framing {
	struct byte_queue in;
	uint64_t left;	    /* of the frame that has begun */
	uint8_t first_byte; /* of a websocket's frame */
};

/* A server's frames (RFC 6455), with no extension. A long one comes out in fragments. */
bool framing_scrub_websocket(struct framing *framing, struct scrubber *scrubber,
			     struct byte_queue *out);

/* Lengths are kept, since a message has more of them inside it. */
bool framing_scrub_grpc(struct framing *framing, struct scrubber *scrubber, struct byte_queue *out);

#endif
