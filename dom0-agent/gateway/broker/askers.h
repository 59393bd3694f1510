/* How a zone's queries arrive, and their replies go back: as datagrams, or over TCP (RFC 7766). */
#ifndef ALCOVE_GATEWAY_BROKER_ASKERS_H
#define ALCOVE_GATEWAY_BROKER_ASKERS_H

#include "protocol/wire.h"

struct asker {
	struct tuple tuple;
	bool is_stream;
};

/* Must lead to one askers_reply(), now or later. */
typedef void askers_callback(struct asker asker, const uint8_t *query, size_t length);

/* Answers the zone's SYN. The longest idle connection makes room. */
void askers_accept(struct tuple tuple, askers_callback *ask);

/* With a length of 0, there is no reply. */
void askers_reply(struct asker asker, const uint8_t *reply, size_t length);

#endif
