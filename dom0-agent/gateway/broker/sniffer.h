/*
 * Tells from a connection's first bytes whether it is HTTP or TLS, on a port that may carry
 * anything. It never needs to hold bytes back: until it knows, they are too few for a server to
 * choose a host by. It takes for HTTP or TLS whatever a lenient server would.
 */
#ifndef ALCOVE_GATEWAY_BROKER_SNIFFER_H
#define ALCOVE_GATEWAY_BROKER_SNIFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sniffed {
	SNIFFED_NOTHING_YET,
	SNIFFED_HTTP,
	SNIFFED_TLS,
	SNIFFED_PREAMBLE, /* PostgreSQL's, after which the connection begins anew */
	SNIFFED_OTHER,
};

/* Starts zeroed. */
struct sniffer {
	enum {
		SNIFFER_AT_START,
		SNIFFER_IN_RECORD,
		SNIFFER_IN_PREAMBLE,
		SNIFFER_BEFORE_METHOD,
		SNIFFER_IN_METHOD,
		SNIFFER_BEFORE_TARGET,
		SNIFFER_IN_LINE,
		SNIFFER_IN_FIELDS,
	} state;
	size_t count;  /* of the bytes that it has taken */
	uint64_t last; /* eight of them, the latest lowest */
	bool is_get, has_path;
};

/* Takes the next bytes, up to the one that decides. */
enum sniffed sniffer_feed(struct sniffer *sniffer, const char *bytes, size_t length);

#endif
