/*
 * How the structures that pass between programs can grow. Helpers outlive the agent and the package
 * that started them, so either end of a message, and the writer of a stored record, may be older.
 *
 * A structure grows only at its end, past any padding, and zero in a new member means what its
 * absence did. Its *_FIRST_BYTES never changes. A receiver reads a longer one as far as it knows
 * it, and pads a shorter one with zeros, so a new member can be ignored: what must be honoured
 * needs a new verb or tag, which an older receiver refuses.
 */
#ifndef ALCOVE_PROTOCOL_MESSAGE_H
#define ALCOVE_PROTOCOL_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/types.h>

/* The most that a request with descriptors, or a report of init's, may grow to. */
#define MESSAGE_MAX_BYTES 16384

#define MESSAGE_BYTES_THROUGH(type, last) (offsetof(type, last) + sizeof(((type *)NULL)->last))

/*
 * Fills the message from the bytes that came, which may already be in it. Returns false, and leaves
 * it all zero, if they are fewer than its first release had. length may be a failed read's -1.
 */
static inline bool message_take(void *message, size_t known_bytes, size_t first_bytes,
				const void *bytes, ssize_t length)
{
	bool is_whole = length >= (ssize_t)first_bytes;
	size_t taken = !is_whole ? 0 : (size_t)length < known_bytes ? (size_t)length : known_bytes;

	memmove(message, bytes, taken);
	memset((char *)message + taken, 0, known_bytes - taken);
	return is_whole;
}

#endif
