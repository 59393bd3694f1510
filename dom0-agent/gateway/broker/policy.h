/* The functions that decide what a zone may reach. They are pure. */
#ifndef ALCOVE_GATEWAY_BROKER_POLICY_H
#define ALCOVE_GATEWAY_BROKER_POLICY_H

#include "protocol/gateway.h"
#include "protocol/ledger.h"

struct destination {
	enum protocol protocol;	    /* DNS asks whether the name may be looked up, or lead there */
	char name[HOST_NAME_BYTES]; /* one that the zone was given this address for, or empty */
	bool has_address;	    /* not before a look-up, nor behind a proxy */
	struct in6_addr address;
	bool is_dom0; /* the address is one of dom0's own */
	uint16_t port;
	uint64_t peer; /* its id in the roster, or 0. A peer has no name, so no rule or secret is
			  its. */
};

/* From the most closed to the most open. */
enum verdict {
	VERDICT_NO_RULE,
	VERDICT_NO_MEMBER,
	VERDICT_GRANT_EXPIRED,
	VERDICT_CLOSED_ADDRESS,
	VERDICT_UNRESOLVED, /* a rule has come for a name that has only a stand-in so far */
	VERDICT_BY_REQUEST, /* only TLS that the gateway opens, to judge each request */
	VERDICT_BY_NAME,    /* what is said on the connection must bear the name out */
	VERDICT_BY_ADDRESS,
};

static inline bool verdict_allows(enum verdict verdict)
{
	return verdict >= VERDICT_BY_REQUEST;
}

static inline bool policy_has_expired(int64_t expires_ms, int64_t now_ms)
{
	return expires_ms && expires_ms <= now_ms;
}

enum verdict policy_decide(const struct gateway_settings *settings,
			   const struct destination *destination, int64_t now_ms);

/* Whether TLS to there is opened, given that verdict. An expired secret still has it opened. */
bool policy_opens_tls(const struct gateway_settings *settings,
		      const struct destination *destination, enum verdict verdict);

/* The path is normalised. Without one, only what allows the whole host counts. */
bool policy_allows_request(const struct gateway_settings *settings,
			   const struct destination *destination, const char *method,
			   const char *path, int64_t now_ms);

/* Whether the operator has said no to it. */
bool policy_is_refused(const struct gateway_settings *settings,
		       const struct destination *destination, int64_t now_ms);

bool policy_is_host_of(const struct grant *grant, const struct destination *destination);

bool policy_is_public(const struct destination *destination);

/* Whether the address is public, or in the site's internal ranges. */
bool policy_lets_names_lead_to(const struct gateway_site *site,
			       const struct destination *destination);

#endif
