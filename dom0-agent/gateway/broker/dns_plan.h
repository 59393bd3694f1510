/*
 * What is done about a query. This is pure. All that can go upstream is an allowed name, or one
 * of a fixed list of services at it, with one of a fixed list of types.
 */
#ifndef ALCOVE_GATEWAY_BROKER_DNS_PLAN_H
#define ALCOVE_GATEWAY_BROKER_DNS_PLAN_H

#include "gateway/broker/dns_message.h"
#include "gateway/broker/policy.h"

struct dns_plan {
	enum dns_step {
		DNS_DENY,
		DNS_ANSWER_EMPTY,    /* with the result */
		DNS_ANSWER_REVERSE,  /* from what the zone was given */
		DNS_ANSWER_STAND_IN, /* there is no rule yet, and a connection will ask for one */
		DNS_ANSWER_NOT_YET,  /* the same, for what clients ask beside the address */
		DNS_ASK_FOR_ADDRESSES,
		DNS_ASK_FOR_RECORDS,
	} step;
	enum dns_result result;
	enum verdict verdict;
	struct destination destination; /* whose name was judged */
	uint32_t reversed;		/* in the host's byte order */
};

struct dns_plan dns_plan_make(const struct gateway_settings *settings,
			      const struct dns_query *query, int64_t now_ms);

/*
 * Whether a client can do without the name's SRV records. apt (methods/connect.cc) tries their
 * targets before the host, so one that is not allowed would only earn it a denial.
 */
bool dns_plan_has_optional_targets(const char *name);

#endif
