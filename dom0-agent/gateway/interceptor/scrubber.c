#include "gateway/interceptor/scrubber.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/broker.h"

#define HASH_FACTOR 0x9e3779b97f4a7c15ULL
#define WORD_PUNCTUATION "-_.~+/=%"

struct needle {
	char *text, *stand_in;
	size_t length;
	uint64_t hash;
	uint64_t first_weight; /* of a window's first byte in its hash */
	uint64_t window_hash;  /* during a search */
};

struct match {
	const struct needle *needle; /* NULL if there is none */
	size_t offset;
};

static uint64_t hash(const char *text, size_t length)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < length; i++)
		sum = sum * HASH_FACTOR + (uint8_t)text[i];
	return sum;
}

void scrubber_add_text(struct scrubber *scrubber, const char *text, const char *stand_in)
{
	size_t length = strlen(text);

	for (size_t i = 0; i < scrubber->count; i++)
		if (!strcmp(scrubber->needles[i].text, text))
			return;

	struct needle needle = {.text = memory_printf("%s", text),
				.stand_in = memory_printf("%s", stand_in),
				.length = length,
				.hash = hash(text, length),
				.first_weight = 1};

	for (int byte = 1; !scrubber->count && byte <= UINT8_MAX; byte++)
		scrubber->is_in_word[byte] = isalnum(byte) || strchr(WORD_PUNCTUATION, byte);
	for (size_t i = 0; i < length; i++) {
		scrubber->is_in_word[(uint8_t)text[i]] = true;
		needle.first_weight *= i ? HASH_FACTOR : 1;
	}
	scrubber->shortest = scrubber->count ? MIN(scrubber->shortest, length) : length;
	scrubber->longest = MAX(scrubber->longest, length);
	scrubber->needles =
		memory_resize(scrubber->needles, (scrubber->count + 1) * sizeof(needle));
	scrubber->needles[scrubber->count++] = needle;
}

/* Each of the special characters becomes the prefix, and then itself or its code. */
static void add_escaped(struct scrubber *scrubber, const char *value, const char *placeholder,
			const char *special, char prefix)
{
	if (!strpbrk(value, special))
		return;

	scoped_memory char *escaped = memory_zeroed(3 * strlen(value) + 1);
	char *out = escaped;

	for (const char *in = value; *in; in++)
		if (!strchr(special, *in))
			*out++ = *in;
		else
			out += sprintf(out, prefix == '%' ? "%c%02X" : "%c%c", prefix, *in);
	scrubber_add_text(scrubber, escaped, placeholder);
}

/* Only the characters that do not depend on what stands around the value. */
static void add_base64(struct scrubber *scrubber, const char *value, const char *placeholder,
		       int shift)
{
	scoped_memory char *shifted = memory_printf("%*s%s", shift, "", value);
	scoped_memory char *encoded = base64_encode_text(shifted);

	encoded[strlen(shifted) * 8 / 6] = '\0';
	scrubber_add_text(scrubber, encoded + howmany(shift * 8, 6), placeholder);
}

void scrubber_add_secret(struct scrubber *scrubber, const char *value, const char *placeholder)
{
	static const char reserved[] = "/ !\"#$%&'()*+,:;<=>?@[\\]^`{|}";

	scrubber_add_text(scrubber, value, placeholder);
	/* Encoders differ on the slash. */
	for (int keeps_slash = 0; keeps_slash < 2; keeps_slash++) {
		add_escaped(scrubber, value, placeholder, &reserved[keeps_slash], '%');
		add_escaped(scrubber, value, placeholder, &"/\"\\"[keeps_slash], '\\');
	}
	for (int shift = 0; shift < 3; shift++)
		add_base64(scrubber, value, placeholder, shift);
}

/* Rabin and Karp's search, for all needles at once. */
static struct match find_in_word(const struct scrubber *scrubber, const char *text, size_t start,
				 size_t end)
{
	struct needle *first = scrubber->needles, *last = first + scrubber->count;

	for (struct needle *each = first; each < last; each++)
		each->window_hash = hash(text + start, MIN(each->length - 1, end - start));
	for (size_t at = start; at + scrubber->shortest <= end; at++) {
		for (struct needle *each = first; each < last; each++) {
			if (at + each->length > end)
				continue;

			uint64_t sum = each->window_hash * HASH_FACTOR +
				       (uint8_t)text[at + each->length - 1];

			if (sum == each->hash && !memcmp(text + at, each->text, each->length))
				return (struct match){each, at};
			each->window_hash = sum - each->first_weight * (uint8_t)text[at];
		}
	}
	return (struct match){0};
}

/* Where the word that runs up to end begins, but not before floor. */
static size_t word_start(const struct scrubber *scrubber, const char *text, size_t floor,
			 size_t end)
{
	while (end > floor && scrubber->is_in_word[(uint8_t)text[end - 1]])
		end--;
	return end;
}

/* Most words are too short, and are passed over after a look at a few of their bytes. */
static struct match find(const struct scrubber *scrubber, const char *text, size_t at,
			 size_t length)
{
	struct match match = {0};

	while (scrubber->count && !match.needle && at + scrubber->shortest <= length) {
		size_t end = at + scrubber->shortest, start = word_start(scrubber, text, at, end);

		if (start > at) {
			at = start;
			continue;
		}
		while (end < length && scrubber->is_in_word[(uint8_t)text[end]])
			end++;
		match = find_in_word(scrubber, text, at, end);
		at = end;
	}
	return match;
}

static void put_stand_in(const struct scrubber *scrubber, const struct needle *needle,
			 struct byte_queue *out)
{
	size_t length = strlen(needle->stand_in);
	size_t wanted = scrubber->keeps_length ? needle->length : length;

	byte_queue_append(out, needle->stand_in, MIN(length, wanted));
	for (; length < wanted; length++)
		byte_queue_append(out, "*", 1);
	broker.ledger->echoes++;
}

/* Writes the text from start to limit, and returns where its last match ended, or 0. */
static size_t pass(const struct scrubber *scrubber, const char *text, size_t length, size_t start,
		   size_t limit, struct byte_queue *out)
{
	size_t matched = 0;

	for (struct match match;
	     (match = find(scrubber, text, matched, length)).needle && match.offset < limit;) {
		if (match.offset > start)
			byte_queue_append(out, text + start, match.offset - start);
		put_stand_in(scrubber, match.needle, out);
		matched = match.offset + match.needle->length;
		start = MAX(start, matched);
	}
	if (limit > start)
		byte_queue_append(out, text + start, limit - start);
	return matched;
}

void scrubber_clean(const struct scrubber *scrubber, const char *bytes, size_t length,
		    struct byte_queue *out)
{
	pass(scrubber, bytes, length, 0, length, out);
}

static size_t pass_held(struct scrubber *scrubber, size_t limit, struct byte_queue *out)
{
	struct byte_queue *held = &scrubber->held;

	if (!held->length)
		return 0;
	return pass(scrubber, byte_queue_front(held), held->length, scrubber->released, limit, out);
}

void scrubber_feed(struct scrubber *scrubber, const char *bytes, size_t length,
		   struct byte_queue *out)
{
	struct byte_queue *held = &scrubber->held;

	byte_queue_append(scrubber->count ? held : out, bytes, length);
	if (!held->length)
		return;

	size_t floor = held->length - MIN(held->length, scrubber->longest - 1);
	size_t limit = word_start(scrubber, byte_queue_front(held), floor, held->length);
	size_t matched = pass_held(scrubber, limit, out), done = MAX(limit, matched);

	scrubber->released -= MIN(scrubber->released, done);
	byte_queue_drop(held, done);
}

void scrubber_release(struct scrubber *scrubber, struct byte_queue *out)
{
	byte_queue_drop(&scrubber->held, pass_held(scrubber, scrubber->held.length, out));
	scrubber->released = scrubber->held.length;
}

void scrubber_flush(struct scrubber *scrubber, struct byte_queue *out)
{
	scrubber_release(scrubber, out);
	byte_queue_clear(&scrubber->held);
	scrubber->released = 0;
}

void scrubber_clear(struct scrubber *scrubber)
{
	for (size_t i = 0; i < scrubber->count; i++) {
		explicit_bzero(scrubber->needles[i].text, scrubber->needles[i].length);
		free(scrubber->needles[i].text);
		free(scrubber->needles[i].stand_in);
	}
	free(scrubber->needles);
	byte_queue_clear(&scrubber->held);
	*scrubber = (struct scrubber){0};
}
