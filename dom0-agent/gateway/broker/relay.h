/* Carries one direction of a TCP connection, between sockets whose readiness comes as edges. */
#ifndef ALCOVE_GATEWAY_BROKER_RELAY_H
#define ALCOVE_GATEWAY_BROKER_RELAY_H

#include "base/error.h"
#include "gateway/broker/greeting.h"

#define RELAY_READ_BYTES (128 << 10)

struct relay_end {
	int fd;
	bool is_readable;
	bool has_hung_up;
	bool is_bulky;		   /* its last read was large */
	bool has_ended;		   /* all that it sent has been read */
	bool is_shut;		   /* and passed on, with the end */
	struct byte_queue pending; /* read from this end, and not yet written to the other */
	size_t cleared;		   /* how much of that may be */
};

enum relay_result {
	RELAY_IDLE,	    /* until the next edge */
	RELAY_BUSY,	    /* it had its turn, and there is more */
	RELAY_THROTTLED,    /* until the budget allows more */
	RELAY_TO_INTERCEPT, /* it holds a ClientHello, which is for the interceptor */
	RELAY_BROKEN,
	RELAY_MALFORMED,
	RELAY_WRONG_NAME,
	RELAY_OVER_LIMIT,
};

int relay_setup(struct error *error);
enum relay_result relay_out(struct relay_end *zone, int remote_fd, struct greeting *greeting);
enum relay_result relay_in(struct relay_end *remote, int zone_fd, struct greeting *greeting);

/* For an end whose bytes nobody wants any more. */
enum relay_result relay_discard(struct relay_end *from);

/* Reads once into pending. Returns how many bytes, or -1 if the connection is broken. */
ssize_t relay_fill(struct relay_end *from, size_t allowance);

#endif
