/*
 * What a zone's gateway has carried and refused: a file of fixed size, which the gateway keeps
 * mapped. A denial is in it before the zone hears of it.
 */
#ifndef ALCOVE_PROTOCOL_LEDGER_H
#define ALCOVE_PROTOCOL_LEDGER_H

#include "protocol/gateway.h"

#define LEDGER_VERSION 1
#define LEDGER_DENIALS 128
#define LEDGER_QUESTIONS 16

enum protocol {
	PROTOCOL_DNS = 1,
	PROTOCOL_TCP = 2,
	PROTOCOL_UDP = 3,
	PROTOCOL_ICMP = 4,
};

enum denial_reason {
	DENIAL_NO_RULE = 1,
	DENIAL_CLOSED_ADDRESS = 2, /* an allowed name leads into a closed range */
	DENIAL_WRONG_NAME = 3,	   /* the SNI or Host is not a name that leads there */
	DENIAL_LIMIT = 4,
	DENIAL_REQUEST = 5,	/* no rule has the request's method and path */
	DENIAL_OWN_KEY = 6,	/* the zone sent a key of its own to a host that has a secret */
	DENIAL_GRANT_ENDED = 7, /* the secret has expired, or its budget is spent */
	DENIAL_CERTIFICATE = 8, /* the server did not prove its name */
	DENIAL_NO_NAME = 9,	/* what the zone said names no host, and only a name allowed it */
	DENIAL_PROXY = 10,	/* the way there is the proxy, which carries only TCP */
	DENIAL_NO_MEMBER =
		11, /* the address is in one of the zone's private networks, and nobody's */
};

enum ledger_limit {
	LIMIT_CONNECTIONS = 1,
	LIMIT_BYTES_OUT = 2,
	LIMIT_LOOKUPS = 3,
};

struct denial {
	int64_t time_ms; /* of the latest */
	uint64_t count;	 /* 0: an empty place */
	uint16_t port;
	uint8_t protocol; /* enum protocol */
	uint8_t reason;	  /* enum denial_reason */
	char host[HOST_NAME_BYTES];
	uint8_t address[4];	/* the name's in IPv4, if it is closed or went unnamed; or zero */
	uint8_t limit;		/* enum ledger_limit, or 0 */
	uint8_t needs_rule_too; /* beside the opening of its closed address */
};

/* The words of docs/network.md, or NULL for a number that is none of these. */
const char *ledger_protocol_name(unsigned int protocol);
const char *ledger_reason_name(unsigned int reason);
const char *ledger_limit_name(unsigned int limit);

/* Empty if it has none. */
struct address_text ledger_address_of(const struct denial *denial);

/* The rule that it lacked, which is for that one host; empty if there is none. */
struct rule_text ledger_rule_for(const struct denial *denial);

/* Connections that wait for a rule. It means nothing once its gateway has gone. */
struct question {
	uint64_t number;      /* from the ledger's "asked", and written last; 0: an empty place */
	int64_t expires_ms;   /* when the last of them will be refused */
	struct denial denial; /* what they would leave. Its time is that of the first. */
};

struct grant_uses {
	char name[GRANT_NAME_BYTES]; /* empty: a free place */
	uint64_t count;
};

#define BUDGET_VERSION 1

/*
 * What counts against a zone's limits, if it has any, and against those of all its forks. Their
 * gateways map one file. The agent has named the grants.
 */
struct budget {
	uint64_t version;
	uint64_t bytes_out;
	struct grant_uses grants[GATEWAY_MAX_GRANTS];
};

/* Adds to one of those counts, unless that would pass a limit that is not 0. */
static inline bool budget_take(uint64_t *count, uint64_t amount, uint64_t limit)
{
	uint64_t old = __atomic_load_n(count, __ATOMIC_RELAXED);

	do {
		if (limit && (old > limit || amount > limit - old))
			return false;
	} while (!__atomic_compare_exchange_n(count, &old, old + amount, true, __ATOMIC_RELAXED,
					      __ATOMIC_RELAXED));
	return true;
}

/* Fields are added at the end. Those that a shorter file lacks are 0. */
struct ledger {
	uint64_t version;
	uint64_t connections;
	uint64_t bytes_out, bytes_in;
	uint64_t malformed;		       /* frames, queries and greetings that were dropped */
	uint64_t denied;		       /* every denial, repeats included */
	uint64_t requests;		       /* HTTP requests that were opened and sent on */
	uint64_t echoes;		       /* times that a secret was taken out of an answer */
	struct denial denials[LEDGER_DENIALS]; /* a repeat is counted; the oldest gives way */
	struct grant_uses grants[GATEWAY_MAX_GRANTS];
	uint64_t cut; /* streams that were reset after the zone's end; the agent takes the count */
	uint64_t asked;
	struct question questions[LEDGER_QUESTIONS];
};

_Static_assert(sizeof(struct ledger) ==
		       80 + LEDGER_DENIALS * 280 + GATEWAY_MAX_GRANTS * 72 + LEDGER_QUESTIONS * 296,
	       "a stored format");

#endif
