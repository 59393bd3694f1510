/*
 * The input is a byte that chooses HTTP/2, and then turns inside opened TLS: a byte that says who
 * speaks, and what is said, up to a byte 0xff. Only the secrets have a '~', so the zone may not.
 */
#include "../unit/gateway/fake_session.h"
#include "base/memory.h"
#include "base/scope.h"
#include "fuzz.h"
#include "gateway/interceptor/credential.h"

#define VALUE "~value~0123"
#define AWS_SECRET "~secret~0123"
#define AWS_TOKEN "~token~0123"
#define END_OF_TURN 0xff

enum speaker {
	THE_SERVER = 1,
	WHO_THEN_ENDS = 2,
};

static const char *find(const struct byte_queue *queue, size_t start, const char *text)
{
	return start < queue->length ? memmem(byte_queue_front(queue) + start,
					      queue->length - start, text, strlen(text))
				     : NULL;
}

static void require_only_in_key_headers(const struct byte_queue *sent)
{
	for (const char *at = find(sent, 0, VALUE); at;
	     at = find(sent, (size_t)(at + 1 - byte_queue_front(sent)), VALUE)) {
		const char *line = memrchr(byte_queue_front(sent), '\n',
					   (size_t)(at - byte_queue_front(sent)));

		REQUIRE(line);

		scoped_memory char *name = memory_printf("%.*s", (int)(at - line - 1), line + 1);

		name[strcspn(name, ":")] = '\0';
		REQUIRE(credential_is_usual_header(name));
	}
}

FUZZ(input)
{
	bool is_http2 = input_u8(input) & 1;
	struct fake_session fake;

	fake_broker_reset();
	fake_broker_grant("KEY", GRANT_IN_ANY_KEY_HEADER, "Authorization", VALUE);
	fake_broker_grant("AWS", GRANT_SIGNS_FOR_AWS, "", "ID:" AWS_SECRET ":" AWS_TOKEN);
	fake_session_open(&fake, is_http2 ? &http2_version : &http1_version, "a.test");
	while (input->length) {
		uint8_t speaker = input_u8(input);
		struct lane *lane =
			speaker & THE_SERVER ? &fake.session.remote : &fake.session.zone;
		const uint8_t *end = memchr(input->bytes, END_OF_TURN, input->length);
		struct input said =
			input_take(input, end ? (size_t)(end - input->bytes) : input->length);

		input_u8(input);
		if (lane->has_ended ||
		    (!(speaker & THE_SERVER) && memchr(said.bytes, '~', said.length)))
			break;
		lane->has_ended = speaker & WHO_THEN_ENDS;
		fake_session_feed(&fake, lane, said.bytes, said.length);
	}
	REQUIRE(!find(&fake.at_server, 0, AWS_SECRET));
	/* HTTP/2 codes its headers, and passes on frames that are cut anywhere. */
	if (!is_http2) {
		require_only_in_key_headers(&fake.at_server);
		REQUIRE(!find(&fake.at_zone, 0, VALUE) && !find(&fake.at_zone, 0, AWS_TOKEN));
	}
	fake_session_close(&fake);
	fake_broker_reset();
}
