/* The DNS that a zone speaks to its gateway (RFC 1035). No byte of a query goes any further. */
#ifndef ALCOVE_GATEWAY_BROKER_DNS_MESSAGE_H
#define ALCOVE_GATEWAY_BROKER_DNS_MESSAGE_H

#include "policy/rule.h"

#define DNS_PORT 53
#define DNS_MAX_ANSWERS 8
#define DNS_MAX_REPLY_BYTES 512

enum dns_result {
	DNS_FOUND = 0,
	DNS_SERVER_FAILURE = 2,
	DNS_NO_SUCH_NAME = 3,
};

struct dns_query {
	char name[HOST_NAME_BYTES]; /* normalised; empty if it is no host's name */
	bool wants_ipv4;
	size_t length;
	uint8_t bytes[DNS_MAX_REPLY_BYTES]; /* the header and the question, to be echoed */
};

/* False for anything but a well-formed query with one question. */
bool dns_query_parse(const uint8_t *bytes, size_t length, struct dns_query *query);

/* Turns the query's bytes into its reply. The addresses are in the host's byte order. */
void dns_query_answer(struct dns_query *query, enum dns_result result, const uint32_t *addresses,
		      size_t count);

#endif
