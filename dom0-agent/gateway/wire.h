/* Messages between the stack, which sees the zone's frames, and the broker, which decides. */
#ifndef ALCOVE_GATEWAY_WIRE_H
#define ALCOVE_GATEWAY_WIRE_H

#include <alcove/network.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A SYN's frame goes to the broker and comes back with the verdict, so the stack holds nothing. */
#define WIRE_MAX_SYN_BYTES 160

enum wire_kind {
	WIRE_DATAGRAM = 1, /* either way, with its payload */
	WIRE_ECHO, /* a ping's request or reply; the ports are its number and its identifier */
	/* From the stack. */
	WIRE_SYN,
	WIRE_STREAM, /* answers ACCEPT and INBOUND, with the zone's end as a descriptor, or none */
	WIRE_MALFORMED,
	WIRE_ZONE_ENDED, /* the last; the broker answers by shutting its side down */
	/* From the broker. */
	WIRE_ACCEPT,
	WIRE_REFUSE,
	WIRE_UNREACHABLE, /* for a datagram */
	WIRE_PROHIBITED,  /* for a ping */
	WIRE_INBOUND,	  /* connect to a port of the zone's, from the remote address */
};

/* A conversation as the zone sees it, in the host's byte order. */
struct tuple {
	uint32_t remote_address;
	uint16_t remote_port, zone_port;
	uint32_t sequence; /* tells a repeated SYN from a new connection on the same ports */
};

struct wire_header {
	uint32_t kind;
	struct tuple tuple;
};

struct wire_message {
	struct wire_header header;
	uint8_t payload[ALCOVE_NET_MTU];
	size_t length;
	int fd; /* or -1 */
};

/* The broker's socket never blocks, so false may mean only that the stack is behind. */
bool wire_send(int socket, enum wire_kind kind, struct tuple tuple, const void *payload,
	       size_t length);
bool wire_send_stream(int socket, struct tuple tuple, int fd);

/* Returns 1 with a message, 0 if none waits, or -1 if the other process has gone. */
int wire_receive(int socket, struct wire_message *message);

#endif
