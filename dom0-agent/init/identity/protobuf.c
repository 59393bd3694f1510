#include "init/identity/protobuf.h"

#include <pb_decode.h>
#include <pb_encode.h>
#include <string.h>

static bool append(pb_ostream_t *stream, const pb_byte_t *bytes, size_t length)
{
	byte_queue_append(stream->state, bytes, length);
	return true;
}

/* Writing to it cannot fail. */
static pb_ostream_t begin_field(struct byte_queue *message, uint32_t field, pb_wire_type_t type)
{
	pb_ostream_t stream = {.callback = append, .state = message, .max_size = SIZE_MAX};

	pb_encode_tag(&stream, type, field);
	return stream;
}

void protobuf_add_bytes(struct byte_queue *message, uint32_t field, const void *bytes,
			size_t length)
{
	pb_ostream_t stream = begin_field(message, field, PB_WT_STRING);

	pb_encode_string(&stream, bytes, length);
}

void protobuf_add_text(struct byte_queue *message, uint32_t field, const char *text)
{
	protobuf_add_bytes(message, field, text, strlen(text));
}

void protobuf_add_double(struct byte_queue *message, uint32_t field, double number)
{
	pb_ostream_t stream = begin_field(message, field, PB_WT_64BIT);

	pb_encode_fixed64(&stream, &number);
}

void protobuf_add_message(struct byte_queue *message, uint32_t field,
			  const struct byte_queue *inner)
{
	protobuf_add_bytes(message, field, byte_queue_front(inner), inner->length);
}

static bool read_text(pb_istream_t *stream, const char *end, struct byte_queue *words)
{
	uint32_t length;

	if (!pb_decode_varint32(stream, &length))
		return false;

	const char *text = end - stream->bytes_left;

	if (!pb_read(stream, NULL, length) || memchr(text, '\0', length))
		return false;
	byte_queue_append(words, text, length);
	byte_queue_append(words, "", 1);
	return true;
}

int protobuf_read_texts(const struct byte_queue *message, uint32_t field, struct byte_queue *words)
{
	if (!message->length)
		return 0;

	const char *bytes = byte_queue_front(message);
	pb_istream_t stream = pb_istream_from_buffer((const pb_byte_t *)bytes, message->length);
	int count = 0;

	while (stream.bytes_left) {
		pb_wire_type_t type;
		uint32_t found;
		bool has_ended;

		if (!pb_decode_tag(&stream, &type, &found, &has_ended))
			return -1;
		if (found != field ? !pb_skip_field(&stream, type)
				   : type != PB_WT_STRING ||
					     !read_text(&stream, bytes + message->length, words))
			return -1;
		count += found == field;
	}
	return count;
}
