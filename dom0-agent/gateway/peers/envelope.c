#include "gateway/peers/envelope.h"

#include <string.h>

struct envelope envelope_address(const struct roster *roster, const struct roster_peer *to,
				 enum envelope_kind kind, uint16_t sender_port, uint16_t port)
{
	struct envelope envelope = {
		kind, roster->networks[to->network].own_address, sender_port, port, {0}};

	memcpy(envelope.token, to->token_to, sizeof(envelope.token));
	return envelope;
}

/* In the same time wherever they differ. */
static bool is_same_token(const uint8_t *one, const uint8_t *other)
{
	volatile uint8_t difference = 0;

	for (size_t i = 0; i < ROSTER_TOKEN_BYTES; i++)
		difference |= one[i] ^ other[i];
	return !difference;
}

static bool is_well_formed(const struct envelope *envelope, bool is_stream)
{
	switch (envelope->kind) {
	case ENVELOPE_STREAM:
		return is_stream && envelope->port;
	case ENVELOPE_DATAGRAM:
		return !is_stream && envelope->port;
	case ENVELOPE_ECHO:
	case ENVELOPE_ECHO_REPLY:
		return !is_stream;
	default:
		return false;
	}
}

const struct roster_peer *envelope_open(const struct roster *roster, const void *bytes,
					size_t length, bool is_stream, struct envelope *envelope)
{
	if (length < sizeof(*envelope))
		return NULL;
	memcpy(envelope, bytes, sizeof(*envelope));

	const struct roster_peer *peer = roster_find_address(roster, envelope->sender);

	return peer && is_same_token(envelope->token, peer->token_from) &&
			       is_well_formed(envelope, is_stream)
		       ? peer
		       : NULL;
}
