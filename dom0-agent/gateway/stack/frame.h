/* The little of Ethernet, IPv4, TCP, UDP and ICMP that is understood ahead of libslirp. */
#ifndef ALCOVE_GATEWAY_STACK_FRAME_H
#define ALCOVE_GATEWAY_STACK_FRAME_H

#include "gateway/wire.h"

enum frame_kind {
	FRAME_MALFORMED, /* also fragments, and a source that is not the zone's address */
	FRAME_IGNORED,	 /* another protocol, such as IPv6 */
	FRAME_FOR_SLIRP, /* ARP, or TCP that opens nothing */
	FRAME_SYN,
	FRAME_DATAGRAM,
	FRAME_ECHO, /* a ping's request */
};

struct frame {
	enum frame_kind kind;
	struct tuple tuple;
	bool is_fin;
	const uint8_t *payload; /* a datagram's or a ping's */
	size_t payload_length;
};

struct frame frame_classify(const uint8_t *bytes, size_t length);

/* These write a frame for the zone, of at most ALCOVE_NET_MAX_FRAME_BYTES, and return its length.
 */
size_t frame_write_datagram(uint8_t *frame, struct tuple tuple, const void *payload, size_t length);
size_t frame_write_unreachable(uint8_t *frame, struct tuple tuple);
size_t frame_write_echo(uint8_t *frame, struct tuple tuple, const void *payload, size_t length);
size_t frame_write_prohibited(uint8_t *frame, struct tuple tuple);

#endif
