/* An opened connection as HTTP sees it: plain bytes from and to each side. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_SESSION_H
#define ALCOVE_GATEWAY_INTERCEPTOR_SESSION_H

#include <sys/queue.h>

#include "base/byte_queue.h"
#include "gateway/broker/policy.h"

#define LANE_BYTES (64 << 10)

struct lane {
	struct byte_queue in, out;
	bool has_ended;	 /* nothing more will be added to in */
	bool is_cut;	 /* and that was not the peer's own doing */
	bool is_closing; /* nothing more will be added to out */
};

static inline bool lane_has_room(const struct lane *lane)
{
	return lane->out.length < LANE_BYTES;
}

static inline bool lane_is_drained(const struct lane *lane)
{
	return lane->has_ended && !lane->in.length;
}

struct session {
	/* The zone looked its name up and sent it as the SNI, and the server has proved it. */
	const struct destination *destination;
	struct lane zone, remote;
	LIST_HEAD(, exchange) exchanges;
};

/* Closing the zone's lane closes both, and step() is not called again. */
struct http_version {
	void *(*begin)(struct session *session);
	void (*step)(void *state);
	void (*end)(void *state);
};

extern const struct http_version http1_version, http2_version;

#endif
