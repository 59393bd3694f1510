/* The headers of Ethernet, ARP, IPv4, TCP, UDP and ICMP, from a zone and to it. This has no I/O. */
#ifndef ALCOVE_STACK_FRAME_H
#define ALCOVE_STACK_FRAME_H

#include "protocol/wire.h"

/* Ethernet's, and those of IPv4 and TCP with all their options. */
#define FRAME_MAX_HEADER_BYTES (14 + 60 + 60)
/* In a frame that is written here: where TCP begins, its checksum within that, and its payload. */
#define FRAME_TCP_START (14 + 20)
#define FRAME_TCP_CHECKSUM 16
#define FRAME_TCP_PAYLOAD (FRAME_TCP_START + 20)
#define FRAME_MAX_SEGMENT_BYTES (ALCOVE_NET_MAX_FRAME_BYTES - FRAME_TCP_PAYLOAD)

enum frame_kind {
	FRAME_MALFORMED, /* also fragments, and a source that is not the zone's address */
	FRAME_IGNORED,	 /* another protocol, such as IPv6 */
	FRAME_ARP,	 /* asks for the gateway */
	FRAME_SEGMENT,
	FRAME_DATAGRAM,
	FRAME_ECHO, /* a ping's request */
};

struct segment {
	uint32_t sequence, acknowledged;
	uint16_t window;
	uint8_t flags; /* TH_SYN and the like */
	/* The options of a SYN. */
	bool has_scale;
	uint8_t scale;
	uint16_t max_bytes; /* or 0 */
};

struct frame {
	enum frame_kind kind;
	struct tuple tuple;
	struct segment segment;
	size_t payload_offset, payload_length;
};

/*
 * Reads no more than FRAME_MAX_HEADER_BYTES of it. No checksum is verified, since the link cannot
 * damage anything.
 */
struct frame frame_classify(const uint8_t *bytes, size_t length);

/* Each writes a frame for the zone, of at most ALCOVE_NET_MAX_FRAME_BYTES, and returns its length.
 */
size_t frame_write_arp(uint8_t *frame);
size_t frame_write_datagram(uint8_t *frame, struct tuple tuple, const void *payload, size_t length);
size_t frame_write_unreachable(uint8_t *frame, struct tuple tuple);
size_t frame_write_echo(uint8_t *frame, struct tuple tuple, const void *payload, size_t length);
size_t frame_write_prohibited(uint8_t *frame, struct tuple tuple);

/*
 * Only the headers. The checksum covers just the pseudo-header, and is for the zone to finish if it
 * passes the segment on.
 */
size_t frame_write_segment(uint8_t frame[FRAME_MAX_HEADER_BYTES], struct tuple tuple,
			   const struct segment *segment, size_t payload_length);

/* Of what lies from start on, with its place at that offset from there. Both may be out of range.
 */
void frame_finish_checksum(uint8_t *frame, size_t length, size_t start, size_t offset);

#endif
