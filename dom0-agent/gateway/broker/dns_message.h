/* The DNS that a zone speaks to its gateway or its relay (RFC 1035). No query goes further as it
 * is. */
#ifndef ALCOVE_GATEWAY_BROKER_DNS_MESSAGE_H
#define ALCOVE_GATEWAY_BROKER_DNS_MESSAGE_H

#include <arpa/nameser.h>

#include "policy/rule.h"

#define DNS_PORT 53
#define DNS_TTL_SECONDS 30
#define DNS_MAX_DATAGRAM_BYTES 4096
#define DNS_TYPE_SVCB 64
#define DNS_TYPE_HTTPS 65
#define DNS_REMEMBERED_NAMES 64

enum dns_result {
	DNS_FOUND = 0,
	DNS_SERVER_FAILURE = 2,
	DNS_NO_SUCH_NAME = 3,
	DNS_NOT_IMPLEMENTED = 4,
};

struct dns_query {
	char name[HOST_NAME_BYTES]; /* normalised; empty if it is no host's name */
	uint16_t type;		    /* 0 in a class other than the Internet's */
	bool has_edns;
	uint16_t room; /* for the reply, as a datagram */
	size_t length;
	uint8_t bytes[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ]; /* to be echoed */
};

/* False for anything but a well-formed query with one question. */
bool dns_query_parse(const uint8_t *bytes, size_t length, struct dns_query *query);

/* With the record of EDNS. */
#define DNS_MAX_REBUILT_BYTES (NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ + 1 + NS_RRFIXEDSZ)

/*
 * For a query that has a name and a type: writes a plain one with the same id and question, and
 * returns its length. It asks for no datagram that a network would have to cut into fragments.
 */
size_t dns_query_rebuild(const struct dns_query *query, uint8_t bytes[DNS_MAX_REBUILT_BYTES]);

/* It is whole after each call. */
struct dns_reply {
	size_t length;
	uint8_t bytes[NS_MAXMSG];

	size_t room; /* for all but the record of EDNS */
	size_t question_end, records_end;
	bool has_edns;
	uint8_t *names[DNS_REMEMBERED_NAMES]; /* for dn_comp() */
};

void dns_reply_begin(struct dns_reply *reply, const struct dns_query *query,
		     enum dns_result result);

/* In the host's byte order. One that finds no room is left out, since the others will do. */
void dns_reply_add_address(struct dns_reply *reply, uint32_t address);

/* The answer to a reverse look-up. */
void dns_reply_add_name(struct dns_reply *reply, const char *name);

/* Whether an SRV record with that target is wanted. The name is normalised, or empty. */
typedef bool dns_target_judge(const char *name, uint16_t port);

/*
 * Gives a reply that has just begun the result and the records of a name server's message, but for
 * addresses, which only a look-up of addresses may give. The judge may be NULL.
 */
void dns_reply_copy(struct dns_reply *reply, const uint8_t *message, size_t length,
		    dns_target_judge *keeps_target);

#endif
