#include "cli/mcp/excerpt.h"

#include <inttypes.h>
#include <sys/param.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t length)
{
	size_t early = MIN(length, EXCERPT_HALF_BYTES - excerpt->head.length);

	excerpt->total_bytes += length;
	if (early)
		byte_queue_append(&excerpt->head, bytes, early);
	if (length > early)
		byte_queue_append(&excerpt->tail, bytes + early, length - early);
	if (excerpt->tail.length > EXCERPT_HALF_BYTES)
		byte_queue_drop(&excerpt->tail, excerpt->tail.length - EXCERPT_HALF_BYTES);
}

static void print_part(const struct byte_queue *part, FILE *text)
{
	for (size_t i = 0; i < part->length; i++) {
		char byte = byte_queue_front(part)[i];

		(void)(byte ? fputc(byte, text) : fputs(REPLACEMENT_CHARACTER, text));
	}
}

void excerpt_print(const struct excerpt *excerpt, FILE *text)
{
	uint64_t missing = excerpt->total_bytes - excerpt->head.length - excerpt->tail.length;

	print_part(&excerpt->head, text);
	if (missing)
		(void)fprintf(text, "\n[%" PRIu64 " bytes left out]\n", missing);
	print_part(&excerpt->tail, text);
}

void excerpt_print_lines(const struct excerpt *excerpt, FILE *text)
{
	const struct byte_queue *last = excerpt->tail.length ? &excerpt->tail : &excerpt->head;

	excerpt_print(excerpt, text);
	if (last->length && byte_queue_front(last)[last->length - 1] != '\n')
		(void)fputc('\n', text);
}

void excerpt_release(struct excerpt *excerpt)
{
	byte_queue_clear(&excerpt->head);
	byte_queue_clear(&excerpt->tail);
}
