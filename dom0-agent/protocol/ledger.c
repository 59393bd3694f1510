#include "protocol/ledger.h"

#include "base/array.h"

const char *ledger_protocol_name(unsigned int protocol)
{
	static const char *const names[] = {
		[PROTOCOL_DNS] = "dns", [PROTOCOL_TCP] = "tcp", [PROTOCOL_UDP] = "udp"};

	return protocol < ARRAY_LENGTH(names) ? names[protocol] : NULL;
}

const char *ledger_reason_name(unsigned int reason)
{
	static const char *const names[] = {
		[DENIAL_NO_RULE] = "no-rule",	       [DENIAL_CLOSED_ADDRESS] = "closed-address",
		[DENIAL_WRONG_NAME] = "wrong-name",    [DENIAL_LIMIT] = "limit",
		[DENIAL_REQUEST] = "method-or-path",   [DENIAL_OWN_KEY] = "own-key",
		[DENIAL_GRANT_ENDED] = "secret-ended", [DENIAL_CERTIFICATE] = "certificate",
	};

	return reason < ARRAY_LENGTH(names) ? names[reason] : NULL;
}
