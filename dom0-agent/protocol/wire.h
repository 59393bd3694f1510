/*
 * Messages between a zone's stack, which sees its frames, and its broker, which decides. Neither
 * ever waits for the other. A running stack may meet a later release's broker, so this only grows.
 *
 * A stream's bytes go through a socket that the broker gives to the stack: the far end's own, or
 * one of a pair if the broker must read or meter them. Both processes hold each descriptor, so a
 * close means nothing. Only a shutdown() is a clean end, and a reset is a message.
 */
#ifndef ALCOVE_PROTOCOL_WIRE_H
#define ALCOVE_PROTOCOL_WIRE_H

#include <alcove/network.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/byte_queue.h"

#define WIRE_MAX_FDS 2

enum wire_kind {
	/* Either way. */
	WIRE_DATAGRAM = 1, /* with its payload */
	WIRE_ECHO = 2, /* a ping's request or reply; the ports are its number and its identifier */
	/* From the stack. */
	WIRE_SYN = 3,	/* with notes too, which come first, since an ending may make room for it */
	WIRE_NOTES = 4, /* the payload is some of struct wire_note */
	WIRE_REST = 5,	/* bytes that a stream's socket had no room for, ahead of NEWS_LEFT */
	WIRE_MALFORMED = 6,
	/* From the broker. The first two bring the stack's socket, and its mate if it has one. */
	WIRE_ACCEPT = 7,
	WIRE_INBOUND = 8,
	WIRE_HAND_OVER =
		9,	 /* the far end's socket, in place of a pair that holds nothing inwards */
	WIRE_RESET = 10, /* also refuses a SYN */
	WIRE_UNREACHABLE = 11, /* for a datagram */
	WIRE_PROHIBITED = 12,  /* for a ping */
	/* As WIRE_INBOUND. Once the zone has accepted, the stack writes WIRE_RECEIPT ahead of its
	 * bytes. */
	WIRE_INBOUND_WITH_RECEIPT = 13,
};

#define WIRE_RECEIPT 6

/* A conversation as the zone sees it, in the host's byte order. */
struct tuple {
	uint32_t remote_address;
	uint16_t remote_port, zone_port;
	uint32_t sequence; /* tells a connection from an earlier one on the same ports */
};

/* Orders them for tsearch(), with no regard to the sequence. */
int tuple_compare_ports(const void *first, const void *second);

/* The broker takes these as reasons to look at a socket. They can widen nothing. */
enum wire_news {
	NEWS_USED = 1,
	NEWS_ZONE_CLOSED = 2,
	NEWS_PEER_CLOSED = 4, /* and the zone has been given all */
	NEWS_TAKEN_OVER = 8,  /* answers WIRE_HAND_OVER */
	NEWS_LEFT = 16, /* the zone has closed and reads no more, so the broker is to finish */
	NEWS_RESET = 32,
};

struct wire_note {
	struct tuple tuple;
	uint32_t news;
};

struct wire_header {
	uint32_t kind;
	struct tuple tuple;
};

struct wire_message {
	struct wire_header header;
	uint8_t payload[ALCOVE_NET_MTU];
	size_t length;
	int fds[WIRE_MAX_FDS]; /* or -1 */
};

struct wire {
	int fd;
	struct byte_queue outbox; /* what the socket had no room for; the user bounds it */
};

/* For what may be lost. False if the other process is behind. */
bool wire_offer(struct wire *wire, struct wire_header header, const void *payload, size_t length);

/* These are never lost, unless the other process has gone. The descriptors stay the caller's. */
void wire_send(struct wire *wire, struct wire_header header, const void *payload, size_t length);
void wire_send_fds(struct wire *wire, struct wire_header header, const int *fds, size_t count);

/* Once the socket has room again. */
void wire_flush(struct wire *wire);

/* Returns 1 with a message, 0 if none waits, or -1 if the other process has gone. */
int wire_receive(const struct wire *wire, struct wire_message *message);
void wire_close_fds(struct wire_message *message);

#endif
