/* The input is a byte that says how it came, and then what another process sent to a door. */
#include "gateway/peers/envelope.h"
#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"

FUZZ(input)
{
	scoped_memory struct roster *roster = memory_zeroed(roster_bytes(2));
	bool is_stream = input_u8(input) & 1;
	struct envelope envelope;

	roster->peer_count = 2;
	for (uint32_t i = 0; i < roster->peer_count; i++) {
		roster->peers[i].address = i + 1;
		memset(roster->peers[i].token_from, 'a' + (int)i, ROSTER_TOKEN_BYTES);
		memset(roster->peers[i].token_to, 'A' + (int)i, ROSTER_TOKEN_BYTES);
	}

	const struct roster_peer *peer =
		envelope_open(roster, input->bytes, input->length, is_stream, &envelope);

	if (!peer)
		return;
	REQUIRE(input->length >= sizeof(envelope) && envelope.sender == peer->address);
	REQUIRE(memmem(input->bytes, sizeof(envelope), peer->token_from, ROSTER_TOKEN_BYTES));
	REQUIRE(envelope.kind >= ENVELOPE_STREAM && envelope.kind <= ENVELOPE_ECHO_REPLY);
	REQUIRE(is_stream == (envelope.kind == ENVELOPE_STREAM));
	REQUIRE(envelope.port || envelope.kind >= ENVELOPE_ECHO);
	REQUIRE(!envelope_open(NULL, input->bytes, input->length, is_stream, &envelope));
}
