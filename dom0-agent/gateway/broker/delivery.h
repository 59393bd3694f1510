/* What dom0's kernel knows of a TCP socket, whoever has used it. All is 0 for any other. */
#ifndef ALCOVE_GATEWAY_BROKER_DELIVERY_H
#define ALCOVE_GATEWAY_BROKER_DELIVERY_H

#include <stdbool.h>
#include <stdint.h>

struct delivery {
	uint64_t sent_bytes, acknowledged_bytes, received_bytes;
	bool is_over;
	bool has_unsent, has_unacknowledged; /* neither, once it is over */
};

struct delivery delivery_of(int socket);

#endif
