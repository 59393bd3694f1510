/*
 * Takes secrets out of what a server sends.
 *
 * A zone can often make a server send any text, so nothing that the zone can see or time may depend
 * on how much of a secret that text matches: it could then guess a character at a time. So texts
 * are found by a hash of their whole length, and what is held back is a stream's last word,
 * whichever word that is.
 */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_SCRUBBER_H
#define ALCOVE_GATEWAY_INTERCEPTOR_SCRUBBER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/byte_queue.h"

/* Starts zeroed, and then changes nothing. */
struct scrubber {
	struct needle *needles;
	size_t count;
	size_t shortest, longest;
	bool is_in_word[UINT8_MAX + 1];
	bool keeps_length; /* a stand-in is cut, or padded with '*' */
	struct byte_queue held;
	size_t released; /* how much of that has been passed on already */
};

/* Of two texts that begin at one place, the one that was added first is replaced. */
void scrubber_add_text(struct scrubber *scrubber, const char *text, const char *stand_in);

/* Adds the value as it is, and as it would stand in a URL, in JSON and in base64. */
void scrubber_add_secret(struct scrubber *scrubber, const char *value, const char *placeholder);

/* For bytes that are whole in themselves. It leaves the stream alone. */
void scrubber_clean(const struct scrubber *scrubber, const char *bytes, size_t length,
		    struct byte_queue *out);

void scrubber_feed(struct scrubber *scrubber, const char *bytes, size_t length,
		   struct byte_queue *out);

/* At the end of the stream, or of a message in it. */
void scrubber_flush(struct scrubber *scrubber, struct byte_queue *out);

/* For a stream that pauses. Should the word turn out to begin a secret, the rest is replaced. */
void scrubber_release(struct scrubber *scrubber, struct byte_queue *out);

static inline bool scrubber_is_holding(const struct scrubber *scrubber)
{
	return scrubber->held.length > scrubber->released;
}

void scrubber_clear(struct scrubber *scrubber);

#endif
