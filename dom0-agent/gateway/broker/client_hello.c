#include "gateway/broker/client_hello.h"

#include <string.h>

#define CLIENT_HELLO 1
#define MAX_HELLO_BYTES 32768
#define HANDSHAKE_HEADER_BYTES 4
#define VERSION_AND_RANDOM_BYTES 34
#define SERVER_NAME_EXTENSION 0
#define HOST_NAME_TYPE 0

/* Reading past the end marks it, and gives nothing from then on. */
struct reader {
	const uint8_t *next;
	size_t left;
	bool is_short;
};

static struct reader take(struct reader *reader, size_t length)
{
	reader->is_short |= length > reader->left;
	if (reader->is_short) {
		reader->left = 0;
		return *reader;
	}
	reader->next += length;
	reader->left -= length;
	return (struct reader){reader->next - length, length, false};
}

static size_t take_number(struct reader *reader, size_t width)
{
	struct reader digits = take(reader, width);
	size_t number = 0;

	for (size_t i = 0; i < digits.left; i++)
		number = number << 8 | digits.next[i];
	return number;
}

static struct reader take_vector(struct reader *reader, size_t length_width)
{
	return take(reader, take_number(reader, length_width));
}

/* Servers differ on which of several names they heed, so there must be exactly one. */
static bool read_server_name(struct reader extension, char name[HOST_NAME_BYTES])
{
	struct reader list = take_vector(&extension, 2);
	size_t type = take_number(&list, 1);
	struct reader text = take_vector(&list, 2);

	return !name[0] && type == HOST_NAME_TYPE && !text.is_short && !list.left &&
	       !extension.left && host_name_normalise((const char *)text.next, text.left, name);
}

static bool read_hello(struct reader hello, char name[HOST_NAME_BYTES])
{
	take(&hello, VERSION_AND_RANDOM_BYTES);
	take_vector(&hello, 1); /* the session */
	take_vector(&hello, 2); /* cipher suites */
	take_vector(&hello, 1); /* compression */
	if (!hello.left)
		return !hello.is_short;

	struct reader extensions = take_vector(&hello, 2);

	while (extensions.left) {
		size_t type = take_number(&extensions, 2);
		struct reader extension = take_vector(&extensions, 2);

		if (type == SERVER_NAME_EXTENSION && !read_server_name(extension, name))
			return false;
	}
	return !extensions.is_short && !hello.left;
}

enum hello_result client_hello_read(const uint8_t *bytes, size_t length, char name[HOST_NAME_BYTES])
{
	struct reader stream = {bytes, length, false};
	uint8_t joined[MAX_HELLO_BYTES];
	size_t joined_length = 0;

	name[0] = '\0';
	/* The message may be cut into any number of records. */
	while (stream.left) {
		if (take_number(&stream, 1) != TLS_HANDSHAKE_RECORD)
			return HELLO_MALFORMED;
		take(&stream, 2);

		struct reader record = take_vector(&stream, 2);

		if (record.is_short)
			break;
		if (!record.left || record.left > sizeof(joined) - joined_length)
			return HELLO_MALFORMED;
		memcpy(joined + joined_length, record.next, record.left);
		joined_length += record.left;

		struct reader message = {joined, joined_length, false};

		if (take_number(&message, 1) != CLIENT_HELLO)
			return HELLO_MALFORMED;

		struct reader hello = take_vector(&message, HANDSHAKE_HEADER_BYTES - 1);

		if (!hello.is_short)
			return read_hello(hello, name) ? HELLO_READ : HELLO_MALFORMED;
	}
	return HELLO_INCOMPLETE;
}
