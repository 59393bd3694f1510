/*
 * How a jailed helper hands events to the agent's audit log: a table in a mapped file. The helper
 * never blocks, and the table holds what happens while no agent runs.
 *
 * Each kind of event has places of its own. A repeat is counted in its place, and an event that
 * finds no place is counted as dropped. Counts only grow. The helper leaves a place alone, but for
 * counting, until the agent has caught up with its count, so the two need no lock.
 */
#ifndef ALCOVE_PROTOCOL_SPOOL_H
#define ALCOVE_PROTOCOL_SPOOL_H

#include <stdint.h>

#include "base/error.h"

#define SPOOL_VERSION 1
#define SPOOL_PLACES 256 /* for each kind */

enum spool_kind {
	SPOOL_ALLOWED, /* protocol, host, port; for a request, also text */
	SPOOL_DENIED,  /* the same and reason; secret, if one is concerned */
	SPOOL_SECRET,  /* a value was put in: host, port, secret, text */
	SPOOL_PROCESS, /* by the zone's own word: uid, and the program as text */
	SPOOL_ENDING,  /* of any process but the main one: process, exit_code, reason */
	SPOOL_KINDS,
};

#define SPOOL_TABLES 4

/* Only a VMM tells of endings and only a gateway of what is allowed, and each has its own file. */
static inline unsigned int spool_table(enum spool_kind kind)
{
	return kind == SPOOL_ENDING ? SPOOL_ALLOWED : kind;
}

/* Start it zeroed: repeats are found by comparing bytes. Strings may be cut, and need no NUL. */
struct spool_event {
	uint8_t protocol; /* enum protocol */
	union {
		uint8_t reason;	    /* enum denial_reason, or for an ending enum vmm_reason */
		uint8_t is_inbound; /* with a network: the host called, at this port of the zone's
				     */
	};
	union {
		uint16_t port, exit_code;
	};
	union {
		uint32_t uid, process;
	};
	char host[256];
	union {
		char secret[64];  /* its name */
		char network[64]; /* for what is allowed between members of a private one */
	};
	char text[168]; /* any bytes. A request is "METHOD /path", without its query. */
};

struct spool_place {
	int64_t first_ns, last_ns; /* since 1970, of the events that the agent has yet to take */
	struct spool_event event;
};

/* The last of a kind's counts is that of its dropped events. */
struct spool_counts {
	uint64_t of[SPOOL_TABLES][SPOOL_PLACES + 1];
};

struct spool_file {
	uint64_t version; /* the agent's, like taken */
	uint64_t bell;	  /* written with a system call, which the agent hears of */
	struct spool_counts added, taken;
	struct spool_place places[SPOOL_TABLES][SPOOL_PLACES];
};

_Static_assert(sizeof(struct spool_place) == 512 && sizeof(struct spool_file) == 540752,
	       "a stored format");

/* One that is all zeroes discards its events. */
struct spool {
	struct spool_file *file;
	int fd;
};

/* Maps the agent's file, and keeps fd. With -1, or a descriptor that is not open, it discards. */
int spool_open(struct spool *spool, int fd, struct error *error);

/* For one thread at a time. Its only system call is pwrite64, and a repeat seldom makes that. */
void spool_add(struct spool *spool, enum spool_kind kind, const struct spool_event *event);

#endif
