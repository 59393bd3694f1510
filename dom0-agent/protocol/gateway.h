/*
 * How the agent starts and steers alcove-gateway, which is one zone's way out. It outlives the
 * agent, and once the VMM's end of the link closes, it delivers what the zone had sent and exits.
 * Killing it is always safe: its connections are reset.
 *
 * message.h says how a request may grow. The settings and the authority grow after their grants,
 * where an older gateway does not look; nothing before that may change its size.
 */
#ifndef ALCOVE_PROTOCOL_GATEWAY_H
#define ALCOVE_PROTOCOL_GATEWAY_H

#include <sys/types.h>

#include "policy/rule.h"
#include "protocol/message.h"

#define GATEWAY_PROTOCOL_VERSION 1
#define GATEWAY_MAX_RULES 256
#define GATEWAY_MAX_INTERNAL_RANGES 64
#define GATEWAY_MAX_PUBLISHED 64
#define GATEWAY_MAX_GRANTS 16
#define GATEWAY_PEM_BYTES 2048
/* The agent keeps copies of dom0's hosts and resolv.conf there, and replaces them by rename. */
#define GATEWAY_ETC_FOLDER "/run/alcove/gateway-etc"

#define GRANT_MAX_HOSTS 8
#define GRANT_NAME_BYTES 64
#define GRANT_HEADER_BYTES 64
#define GRANT_PLACEHOLDER_BYTES 128
#define GRANT_VALUE_BYTES 4097
#define GRANT_MIN_VALUE_LENGTH 8 /* a shorter one would be found in answers by chance */

enum gateway_fd {
	GATEWAY_FD_SETTINGS = 3, /* a file that holds struct gateway_settings */
	GATEWAY_FD_LINK,	 /* to and from the VMM; see wire.h */
	GATEWAY_FD_CONTROL,	 /* listens; a client sends one struct gateway_request */
	GATEWAY_FD_LEDGER,	 /* see ledger.h */
	GATEWAY_FD_SPOOL,	 /* see spool.h */
	GATEWAY_FD_BUDGET,	 /* see ledger.h; closed for a zone that has no limits */
	GATEWAY_FD_ROSTER,	 /* see roster.h; closed, like the next two, unless it has a door */
	GATEWAY_FD_DOOR_LISTENER,
	GATEWAY_FD_DOOR_DATAGRAMS,
	GATEWAY_FD_FIRST_PUBLISHED, /* bound sockets, in the order of the settings */
};

struct gateway_rules {
	uint32_t version;
	uint32_t count;
	struct rule each[GATEWAY_MAX_RULES];
};

/* Gateways that know only the first go by the grant's header. */
enum grant_use {
	GRANT_IN_ITS_HEADER = 0,
	GRANT_IN_ANY_KEY_HEADER = 1, /* its header is Authorization */
	GRANT_SIGNS_FOR_AWS = 2,     /* it has no header; see aws_key.h for its value */
};

/*
 * A secret that the zone may use. Until it expires it also allows HTTPS to its hosts, with no rule.
 * Its uses are counted in the ledger under its name, so neither a new value nor a new gateway
 * refills its budget.
 */
struct grant {
	char name[GRANT_NAME_BYTES];
	/* Random, of letters, digits, '-' and '_', and the same for the zone's whole life. */
	char placeholder[GRANT_PLACEHOLDER_BYTES];
	char header[GRANT_HEADER_BYTES]; /* in any case */
	char value[GRANT_VALUE_BYTES];
	uint8_t use;	    /* enum grant_use */
	int64_t expires_ms; /* since 1970; 0 for never */
	uint64_t requests;  /* the budget; 0 for none */
	uint32_t host_count;
	struct rule hosts[GRANT_MAX_HOSTS];
	bool is_scoped[GRANT_MAX_HOSTS]; /* then only rules allow that host */
};

_Static_assert(offsetof(struct grant, expires_ms) == 4360, "running gateways read it");

struct gateway_grants {
	uint32_t count;
	struct grant each[GATEWAY_MAX_GRANTS];
};

/*
 * Takes HOST[:PORT] or *.DOMAIN[:PORT]; the port is 443 unless given. first_rules, which may be
 * NULL, are those that the zone was created with: a method-and-path rule among them scopes the host
 * for good, so that revoking such a rule never widens access.
 */
int grant_add_host(struct grant *grant, const char *text, const struct gateway_rules *first_rules,
		   struct error *error);
int grant_check_value(const char *value, size_t length, struct error *error);
int grant_check_header(const char *name, struct error *error);

/* All that changes while a gateway runs. A change holds from the next request on any connection. */
struct gateway_authority {
	struct gateway_rules rules;
	struct gateway_grants grants;
	struct gateway_rules refusals; /* what is not asked about, unless a rule allows it anyway */
};

/*
 * In PEM, or both empty. The certificate needs a subject key identifier, and critical extensions
 * that say CA:TRUE and keyCertSign. A gateway that starts without one allows nothing by a grant or
 * by a method-and-path rule.
 */
struct gateway_ca {
	char certificate[GATEWAY_PEM_BYTES];
	char key[GATEWAY_PEM_BYTES];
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

#define GATEWAY_PORT_AS_DIALLED 0 /* for a TCP listener that takes every port */

struct gateway_port {
	uint16_t zone_port;
	bool is_udp;
};

struct gateway_settings {
	uid_t broker_uid;
	struct gateway_limits limits;
	struct gateway_site site;
	uint32_t published_count;
	struct gateway_port published[GATEWAY_MAX_PUBLISHED];
	bool has_budget;
	bool allows_own_keys; /* the zone may send keys of its own to hosts that have a secret */
	struct gateway_ca ca;
	struct gateway_rules rules;
	struct gateway_grants grants;
	struct gateway_rules refusals;
	uint64_t ask_ms; /* how long a connection that no rule allows waits for one */
	bool has_door;
};

/* Which program to start. Only the one loads OpenSSL, which the other zones are spared. */
static inline const char *gateway_program(const struct gateway_settings *settings)
{
	return settings->ca.certificate[0] ? "alcove-gateway-tls" : "alcove-gateway";
}

enum gateway_verb {
	GATEWAY_HANG_UP = 0,	       /* which shows that it still answers */
	GATEWAY_REPLACE_AUTHORITY = 1, /* with a file that holds struct gateway_authority */
	GATEWAY_AWAIT_DENIALS = 2,
	/*
	 * Unless a connection is open: sends a byte with each published socket and then one
	 * without, and does nothing more until the agent hangs up. So no caller is accepted and
	 * then lost.
	 */
	GATEWAY_PARK = 3,
	GATEWAY_AWAIT_QUESTIONS = 4,
	/*
	 * With a file that holds struct roster, and then the door's two sockets unless the gateway
	 * is to keep those that it has. A byte comes back as for the authority.
	 */
	GATEWAY_REPLACE_ROSTER = 5,
};

struct gateway_request {
	uint32_t version;
	uint32_t verb; /* enum gateway_verb */
	uint64_t count;
};

#define GATEWAY_REQUEST_FIRST_BYTES MESSAGE_BYTES_THROUGH(struct gateway_request, count)

/* A byte comes back once it holds, and the connections that it no longer allows have ended. */
int gateway_send_authority(int connection, const struct gateway_authority *authority,
			   struct error *error);

/*
 * A byte comes back once the ledger's "denied" or "asked", as the verb says, is at least count,
 * which may be at once. A later call closes the connection of an earlier one that waits for the
 * same.
 */
int gateway_await(int connection, enum gateway_verb verb, uint64_t count, struct error *error);

#endif
