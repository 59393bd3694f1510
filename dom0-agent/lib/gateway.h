/*
 * How the agent starts and steers alcove-gateway, which is one zone's way out. It outlives the
 * agent, and exits when the VMM's end of the link closes. Killing it is always safe.
 */
#ifndef ALCOVE_LIB_GATEWAY_H
#define ALCOVE_LIB_GATEWAY_H

#include <sys/types.h>

#include "lib/rule.h"

#define GATEWAY_PROTOCOL_VERSION 1
#define GATEWAY_MAX_RULES 256
#define GATEWAY_MAX_INTERNAL_RANGES 64
#define GATEWAY_MAX_PUBLISHED 64

/* How long it may go on delivering what the zone had sent before it ended. */
#define GATEWAY_DRAIN_MS 2000

enum gateway_fd {
	GATEWAY_FD_SETTINGS = 3, /* a file that holds struct gateway_settings */
	GATEWAY_FD_LINK,	 /* one Ethernet frame a message, to and from the VMM */
	/* Listens. A client sends one struct gateway_rules, and gets a byte once they hold. */
	GATEWAY_FD_CONTROL,
	GATEWAY_FD_LEDGER,	    /* see ledger.h */
	GATEWAY_FD_FIRST_PUBLISHED, /* bound sockets, in the order of the settings */
};

struct gateway_rules {
	uint32_t version;
	uint32_t count;
	struct rule each[GATEWAY_MAX_RULES];
};

/* 0 is no limit. */
struct gateway_limits {
	uint64_t connections;
	uint64_t bytes_per_second; /* both ways together */
	uint64_t bytes_out;	   /* in the zone's whole life */
};

/* The operator's part, which is the same for all zones. */
struct gateway_site {
	uint32_t internal_count;
	struct prefix internal[GATEWAY_MAX_INTERNAL_RANGES];
	uint16_t proxy_port; /* 0: no proxy */
	char proxy_host[HOST_NAME_BYTES];
	char proxy_credentials[256]; /* "USER:PASSWORD", or empty */
};

struct gateway_port {
	uint16_t zone_port;
	bool is_udp;
};

struct gateway_settings {
	uid_t broker_uid, stack_uid;
	struct gateway_limits limits;
	struct gateway_site site;
	uint32_t published_count;
	struct gateway_port published[GATEWAY_MAX_PUBLISHED];
	struct gateway_rules rules;
};

#endif
