/* What dom0's kernel knows of the bytes that were written to a TCP socket. */
#ifndef ALCOVE_GATEWAY_BROKER_DELIVERY_H
#define ALCOVE_GATEWAY_BROKER_DELIVERY_H

#include <stdbool.h>
#include <stdint.h>

struct delivery {
	uint64_t acknowledged_bytes;
	bool has_unsent, has_unacknowledged; /* neither, once the connection is lost */
};

struct delivery delivery_of(int socket);

#endif
