/*
 * What a zone's gateway has carried and refused: a file of fixed size, which the gateway keeps
 * mapped. A denial is in it before the zone hears of it.
 */
#ifndef ALCOVE_LIB_LEDGER_H
#define ALCOVE_LIB_LEDGER_H

#include "lib/rule.h"

#define LEDGER_VERSION 1
#define LEDGER_DENIALS 128

enum protocol {
	PROTOCOL_DNS = 1,
	PROTOCOL_TCP = 2,
	PROTOCOL_UDP = 3,
};

enum denial_reason {
	DENIAL_NO_RULE = 1,
	DENIAL_CLOSED_ADDRESS = 2, /* an allowed name leads into a closed range */
	DENIAL_WRONG_NAME = 3,	   /* the SNI or Host is not a name that leads there */
	DENIAL_LIMIT = 4,
};

struct denial {
	int64_t time_ms; /* of the latest */
	uint64_t count;	 /* 0: an empty place */
	uint16_t port;
	uint8_t protocol; /* enum protocol */
	uint8_t reason;	  /* enum denial_reason */
	char host[HOST_NAME_BYTES];
	uint8_t padding[6];
};

struct ledger {
	uint64_t version;
	uint64_t connections;
	uint64_t bytes_out, bytes_in;
	uint64_t malformed; /* frames, queries and greetings that were dropped */
	uint64_t reserved[3];
	struct denial denials[LEDGER_DENIALS]; /* a repeat is counted; the oldest gives way */
};

_Static_assert(sizeof(struct ledger) == 64 + LEDGER_DENIALS * 280, "a stored format");

#endif
