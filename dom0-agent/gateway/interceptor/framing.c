#include "gateway/interceptor/framing.h"

#include <sys/param.h>

#define WEBSOCKET_FINAL 0x80
#define WEBSOCKET_RESERVED 0x70
#define WEBSOCKET_CONTROL 0x08
#define WEBSOCKET_MASKED 0x80
#define WEBSOCKET_MAX_SHORT_LENGTH 125
#define WEBSOCKET_16_BIT_LENGTH 126
#define WEBSOCKET_64_BIT_LENGTH 127
#define WEBSOCKET_FRAGMENT_BYTES (64 << 10)

#define GRPC_HEADER_BYTES 5

static uint64_t read_number(const uint8_t *bytes, size_t width)
{
	uint64_t number = 0;

	for (size_t i = 0; i < width; i++)
		number = number << 8 | bytes[i];
	return number;
}

/* Empties the payload. */
static void write_frame(uint8_t first_byte, struct byte_queue *payload, struct byte_queue *out)
{
	size_t length = payload->length, width = 0;
	uint8_t header[10] = {first_byte, (uint8_t)length};

	if (length > WEBSOCKET_MAX_SHORT_LENGTH) {
		width = length > UINT16_MAX ? 8 : 2;
		header[1] = width == 8 ? WEBSOCKET_64_BIT_LENGTH : WEBSOCKET_16_BIT_LENGTH;
	}
	for (size_t i = 0; i < width; i++)
		header[2 + i] = (uint8_t)(length >> 8 * (width - 1 - i));
	byte_queue_append(out, header, 2 + width);
	if (length)
		byte_queue_append(out, byte_queue_front(payload), length);
	byte_queue_clear(payload);
}

/* It may stand between the fragments of a message, and must stay short. */
static void pass_control_frame(struct framing *framing, struct scrubber *scrubber,
			       const char *bytes, struct byte_queue *out)
{
	struct byte_queue payload = {0};

	scrubber->keeps_length = true;
	scrubber_clean(scrubber, bytes, framing->left, &payload);
	scrubber->keeps_length = false;
	write_frame(framing->first_byte, &payload, out);
}

static void pass_fragment(struct framing *framing, struct scrubber *scrubber, const char *bytes,
			  size_t length, struct byte_queue *out)
{
	struct byte_queue payload = {0};
	uint8_t final = length == framing->left ? framing->first_byte & WEBSOCKET_FINAL : 0;

	scrubber_feed(scrubber, bytes, length, &payload);
	if (final)
		scrubber_flush(scrubber, &payload);
	write_frame(final | (framing->first_byte & ~WEBSOCKET_FINAL), &payload, out);
	/* What follows is a continuation. */
	framing->first_byte &= WEBSOCKET_FINAL;
}

/* Returns the header's size, 0 until it is whole, or -1. */
static int read_frame_header(struct framing *framing, uint64_t *length)
{
	const uint8_t *bytes = (const uint8_t *)byte_queue_front(&framing->in);

	if (framing->in.length < 2)
		return 0;
	if ((bytes[0] & WEBSOCKET_RESERVED) || (bytes[1] & WEBSOCKET_MASKED) ||
	    ((bytes[0] & WEBSOCKET_CONTROL) && bytes[1] > WEBSOCKET_MAX_SHORT_LENGTH))
		return -1;

	size_t width = bytes[1] == WEBSOCKET_64_BIT_LENGTH   ? 8
		       : bytes[1] == WEBSOCKET_16_BIT_LENGTH ? 2
							     : 0;

	if (framing->in.length < 2 + width)
		return 0;
	framing->first_byte = bytes[0];
	*length = width ? read_number(bytes + 2, width) : bytes[1];
	return 2 + (int)width;
}

bool framing_scrub_websocket(struct framing *framing, struct scrubber *scrubber,
			     struct byte_queue *out)
{
	while (framing->in.length) {
		uint64_t left = framing->left;
		int header = left ? 0 : read_frame_header(framing, &left);

		if (!framing->left && header <= 0)
			return !header;

		const char *bytes = byte_queue_front(&framing->in) + header;
		size_t length = MIN(left, framing->in.length - (size_t)header);

		if (length < MIN(left, WEBSOCKET_FRAGMENT_BYTES))
			break;
		framing->left = left;
		if (framing->first_byte & WEBSOCKET_CONTROL)
			pass_control_frame(framing, scrubber, bytes, out);
		else
			pass_fragment(framing, scrubber, bytes, length, out);
		framing->left -= length;
		byte_queue_drop(&framing->in, (size_t)header + length);
	}
	return true;
}

bool framing_scrub_grpc(struct framing *framing, struct scrubber *scrubber, struct byte_queue *out)
{
	scrubber->keeps_length = true;
	while (framing->in.length >= (framing->left ? 1 : GRPC_HEADER_BYTES)) {
		const char *bytes = byte_queue_front(&framing->in);
		size_t length = MIN(framing->left, framing->in.length);

		if (length) {
			scrubber_feed(scrubber, bytes, length, out);
			framing->left -= length;
		} else if (*bytes) { /* it is compressed */
			return false;
		} else {
			length = GRPC_HEADER_BYTES;
			framing->left = read_number((const uint8_t *)bytes + 1, length - 1);
			byte_queue_append(out, bytes, length);
		}
		if (!framing->left)
			scrubber_flush(scrubber, out);
		byte_queue_drop(&framing->in, length);
	}
	scrubber->keeps_length = false;
	return true;
}
