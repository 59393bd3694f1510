/* The one function that decides what a zone may reach. It is pure. */
#ifndef ALCOVE_GATEWAY_BROKER_POLICY_H
#define ALCOVE_GATEWAY_BROKER_POLICY_H

#include "lib/gateway.h"
#include "lib/ledger.h"

struct destination {
	enum protocol protocol;	    /* DNS asks whether the name may be looked up, or lead there */
	char name[HOST_NAME_BYTES]; /* one that the zone was given this address for, or empty */
	bool has_address;	    /* not before a look-up, nor behind a proxy */
	struct in6_addr address;
	bool is_dom0; /* the address is one of dom0's own */
	uint16_t port;
};

/* From the most closed to the most open. */
enum verdict {
	VERDICT_NO_RULE,
	VERDICT_CLOSED_ADDRESS,
	VERDICT_BY_NAME, /* what is said on the connection must bear the name out */
	VERDICT_BY_ADDRESS,
};

static inline bool verdict_allows(enum verdict verdict)
{
	return verdict >= VERDICT_BY_NAME;
}

enum verdict policy_decide(const struct gateway_rules *rules, const struct gateway_site *site,
			   const struct destination *destination, int64_t now_ms);

bool policy_is_public(const struct destination *destination);

#endif
