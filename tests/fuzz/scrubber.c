/*
 * The input is a kind of stream, the size of the pieces in which it arrives, a line with a secret,
 * and what a server sends.
 */
#include <ctype.h>
#include <sys/param.h>

#include "base/scope.h"
#include "fuzz.h"
#include "gateway/broker/broker.h"
#include "gateway/interceptor/framing.h"

#define STAND_IN "\1\2" /* no secret has these, so it cannot complete one */
#define scoped_queue __attribute__((cleanup(byte_queue_clear)))

enum kind {
	PLAIN,
	WEBSOCKET,
	GRPC,
	KIND_COUNT,
};

struct broker broker;

static bool is_secret(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isprint((unsigned char)*at) || *at == '*')
			return false;
	return strlen(text) >= GRANT_MIN_VALUE_LENGTH;
}

static struct input contents_of(const struct byte_queue *queue)
{
	return (struct input){(const uint8_t *)(queue->length ? byte_queue_front(queue) : ""),
			      queue->length};
}

static void check_absent(const char *secret, struct input text)
{
	REQUIRE(!memmem(text.bytes, text.length, secret, strlen(secret)));
}

static void scrub(enum kind kind, const char *secret, struct input stream, size_t piece_bytes,
		  struct byte_queue *out)
{
	struct scrubber scrubber = {0};
	struct framing framing = {0};

	scrubber_add_secret(&scrubber, secret, STAND_IN);
	for (bool goes_on = true; goes_on && stream.length;) {
		struct input piece = input_take(&stream, piece_bytes);

		if (kind == PLAIN) {
			scrubber_feed(&scrubber, (const char *)piece.bytes, piece.length, out);
		} else {
			byte_queue_append(&framing.in, piece.bytes, piece.length);
			goes_on = (kind == GRPC ? framing_scrub_grpc : framing_scrub_websocket)(
				&framing, &scrubber, out);
		}
		REQUIRE(scrubber.held.length < scrubber.longest);
	}
	scrubber.keeps_length = kind == GRPC;
	if (kind != WEBSOCKET)
		scrubber_flush(&scrubber, out);
	scrubber_clear(&scrubber);
	byte_queue_clear(&framing.in);
}

/* RFC 6455, "Base Framing Protocol". */
static void check_frames(const char *secret, struct input frames)
{
	scoped_queue struct byte_queue message = {0};

	while (frames.length) {
		uint8_t first = input_u8(&frames);
		uint64_t length = input_u8(&frames);
		bool is_final = first & 0x80, is_control = first & 0x08;

		REQUIRE(length <= (is_control ? 125 : 127));
		if (length > 125)
			length = length == 126 ? be16toh(input_u16(&frames))
					       : be64toh(input_u64(&frames));
		REQUIRE(length <= frames.length);

		struct input payload = input_take(&frames, length);

		if (!is_control && length)
			byte_queue_append(&message, payload.bytes, length);
		check_absent(secret, is_control ? payload : contents_of(&message));
		if (is_final && !is_control)
			byte_queue_clear(&message);
	}
}

static void check_messages(const char *secret, struct input messages, struct input sent)
{
	while (messages.length) {
		REQUIRE(!input_u8(&messages) && !input_u8(&sent));

		uint32_t length = be32toh(input_u32(&messages));

		REQUIRE(length == be32toh(input_u32(&sent)));

		struct input message = input_take(&messages, length);

		REQUIRE(message.length == input_take(&sent, length).length);
		check_absent(secret, message);
	}
}

FUZZ(input)
{
	static struct ledger ledger;
	enum kind kind = input_u8(input) % KIND_COUNT;
	size_t piece_bytes = input_u8(input) + 1;
	scoped_memory char *secret = input_line(input);
	scoped_queue struct byte_queue whole = {0};
	scoped_queue struct byte_queue in_pieces = {0};

	if (!is_secret(secret))
		return;
	broker.ledger = &ledger;
	scrub(kind, secret, *input, SIZE_MAX, &whole);
	scrub(kind, secret, *input, piece_bytes, &in_pieces);

	struct input out = contents_of(&in_pieces);

	if (kind == WEBSOCKET) {
		check_frames(secret, out);
	} else if (kind == GRPC) {
		check_messages(secret, out, *input);
	} else {
		check_absent(secret, out);
		REQUIRE(whole.length == out.length &&
			!memcmp(contents_of(&whole).bytes, out.bytes, out.length));
	}
}
