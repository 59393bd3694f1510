/* The interceptor's HTTP on plain lanes, under a broker that only counts. */
#ifndef ALCOVE_TESTS_FAKE_SESSION_H
#define ALCOVE_TESTS_FAKE_SESSION_H

#include "gateway/broker/broker.h"
#include "gateway/interceptor/session.h"

struct fake_session {
	struct session session;
	struct destination destination;
	const struct http_version *version;
	void *http;
	struct byte_queue at_server, at_zone; /* what has arrived there */
};

/* Leaves it with no grant, no token and an empty ledger. */
void fake_broker_reset(void);

/* Its placeholder is "placeholder-of-NAME", and its hosts are a.test and b.test. */
struct grant *fake_broker_grant(const char *name, enum grant_use use, const char *header,
				const char *value);

void fake_session_open(struct fake_session *fake, const struct http_version *version,
		       const char *host);

/* Adds to what a lane has received, and goes on until nothing more moves. */
void fake_session_feed(struct fake_session *fake, struct lane *lane, const void *bytes,
		       size_t length);

void fake_session_close(struct fake_session *fake);

#endif
