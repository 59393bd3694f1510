#include "protocol/ledger.h"

#include <alcove/network.h>
#include <string.h>

#include "base/array.h"

const char *ledger_protocol_name(unsigned int protocol)
{
	static const char *const names[] = {[PROTOCOL_DNS] = "dns",
					    [PROTOCOL_TCP] = "tcp",
					    [PROTOCOL_UDP] = "udp",
					    [PROTOCOL_ICMP] = "icmp"};

	return protocol < ARRAY_LENGTH(names) ? names[protocol] : NULL;
}

const char *ledger_reason_name(unsigned int reason)
{
	static const char *const names[] = {
		[DENIAL_NO_RULE] = "no-rule",	       [DENIAL_CLOSED_ADDRESS] = "closed-address",
		[DENIAL_WRONG_NAME] = "wrong-name",    [DENIAL_LIMIT] = "limit",
		[DENIAL_REQUEST] = "method-or-path",   [DENIAL_OWN_KEY] = "own-key",
		[DENIAL_GRANT_ENDED] = "secret-ended", [DENIAL_CERTIFICATE] = "certificate",
		[DENIAL_NO_NAME] = "no-name",	       [DENIAL_PROXY] = "proxy",
		[DENIAL_NO_MEMBER] = "no-member",
	};

	return reason < ARRAY_LENGTH(names) ? names[reason] : NULL;
}

const char *ledger_limit_name(unsigned int limit)
{
	static const char *const names[] = {[LIMIT_CONNECTIONS] = "connections",
					    [LIMIT_BYTES_OUT] = "bytes_out",
					    [LIMIT_LOOKUPS] = "look-ups"};

	return limit < ARRAY_LENGTH(names) ? names[limit] : NULL;
}

struct address_text ledger_address_of(const struct denial *denial)
{
	uint32_t ipv4;

	memcpy(&ipv4, denial->address, sizeof(ipv4));

	struct in6_addr address = address_from_ipv4(ntohl(ipv4));

	return ipv4 ? address_format(&address) : (struct address_text){""};
}

static bool can_be_dialled(const struct rule *rule)
{
	uint32_t ipv4 = address_to_ipv4(&rule->range.address);

	return address_is_routed(ipv4) || ipv4 == ALCOVE_NET_GATEWAY;
}

/* The zone chose the host's name, and "public" must not pass for one. */
struct rule_text ledger_rule_for(const struct denial *denial)
{
	struct address_text address = ledger_address_of(denial);
	bool is_unnamed = denial->reason == DENIAL_NO_NAME;
	struct error ignored;
	struct rule rule;

	if ((!is_unnamed && denial->reason != DENIAL_NO_RULE && !denial->needs_rule_too) ||
	    rule_parse(is_unnamed ? address.text : denial->host, &rule, &ignored) ||
	    !(rule.kind == RULE_NAME ||
	      (rule.kind == RULE_RANGE && (is_unnamed || can_be_dialled(&rule)))))
		return (struct rule_text){""};
	rule.port = denial->port;
	rule.is_udp = denial->protocol == PROTOCOL_UDP;
	return rule_format(&rule);
}
