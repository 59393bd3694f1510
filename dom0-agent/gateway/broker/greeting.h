/*
 * Many hosts share one address, so a connection that a name allowed must ask for that name: in the
 * SNI, or in the Host or :authority of every HTTP request. Other protocols pass at once, and so
 * does TLS that names nobody, except on ports 80 and 443.
 */
#ifndef ALCOVE_GATEWAY_BROKER_GREETING_H
#define ALCOVE_GATEWAY_BROKER_GREETING_H

#include <sys/types.h>

#include "base/byte_queue.h"
#include "gateway/broker/http2_filter.h"
#include "gateway/broker/sniffer.h"
#include "policy/rule.h"
#include "protocol/http_scanner.h"

#define GREETING_MAX_HELD_BYTES (96 << 10)
#define GREETING_MALFORMED (-1)
#define GREETING_WRONG_NAME (-2)
#define GREETING_TO_OPEN (-3)

struct greeting {
	/* The caller sets these, and zeroes the rest. The name is empty if the zone gave none. */
	uint16_t port;
	enum {
		GREETING_WEB_BY_PORT,
		GREETING_ONLY_WEB,
		GREETING_ANYTHING /* passes, with any name, unless it is to be opened */
	} expects;
	bool may_be_opened; /* some name at that address has its TLS opened */
	bool (*accepts_name)(void *owner, const char *name);
	bool (*opens_name)(void *owner, const char *name); /* asked first about an SNI; or NULL */
	void *owner;

	enum {
		GREETING_NEW,
		GREETING_TLS,
		GREETING_ANY_HTTP, /* the next bytes tell the version */
		GREETING_HTTP,
		GREETING_HTTP2,
		GREETING_UPGRADING,
		GREETING_OPEN
	} phase;
	struct sniffer sniffer;
	bool has_spoken;	 /* bytes passed while the protocol was unknown */
	struct byte_queue early; /* a copy of those, to be read again once it is known */
	struct http2_filter *http2;
	struct http_scanner scanner;
	size_t parsed; /* of the bytes that are held */
	bool is_refused, offers_http2;
	unsigned int requests, hosts;
	struct byte_queue target, host;
};

/*
 * Takes all that the zone has sent and that has not passed yet. Returns how many of the first bytes
 * may pass now, or one of the three codes. Call again while it gives any.
 */
ssize_t greeting_filter(struct greeting *greeting, const char *held, size_t length);

/* Takes what the server sends, which is how an upgrade is known to have been agreed. */
void greeting_hear(struct greeting *greeting, const char *bytes, size_t length);

void greeting_clear(struct greeting *greeting);

#endif
