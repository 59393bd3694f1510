#include "boot/cpio.h"

#include "memory/physical.h"

#define MAX_PATH_BYTES 64
#define ALIGNMENT 4

enum field {
	FIELD_FILE_BYTES = 6,
	FIELD_PATH_BYTES = 11,
	FIELD_COUNT = 13,
};

struct header {
	char magic[6];
	char fields[FIELD_COUNT][8];
};

static uint32_t number(const struct header *header, enum field field)
{
	uint32_t value = 0;

	for (size_t i = 0; i < sizeof(header->fields[field]); i++) {
		char digit = header->fields[field][i];

		value = value << 4 | ((digit & 0xf) + (digit > '9' ? 9 : 0));
	}
	return value;
}

static bool has_text(struct range stored, const char *text)
{
	char copy[MAX_PATH_BYTES];
	size_t length = min_u64(range_bytes(stored), sizeof(copy));

	physical_read(copy, stored.start, length);
	for (size_t i = 0; i < length && copy[i] == text[i]; i++) {
		if (!text[i])
			return true;
	}
	return false;
}

/* Zeros fill up each part, and the room between archives. */
static void skip_padding(struct range *archive)
{
	uint32_t word = 0;

	range_take(archive, -archive->start % ALIGNMENT);
	for (struct range rest = *archive; physical_take(&word, &rest, sizeof(word)) && !word;)
		*archive = rest;
}

struct range cpio_find(struct range archive, const char *path)
{
	struct header header;

	while (physical_take(&header, &archive, sizeof(header)) &&
	       memcmp(header.magic, "07070", 5) == 0) {
		struct range name = range_take(&archive, number(&header, FIELD_PATH_BYTES));

		range_take(&archive, -archive.start % ALIGNMENT);

		struct range file = range_take(&archive, number(&header, FIELD_FILE_BYTES));

		if (has_text(name, path))
			return file;
		skip_padding(&archive);
	}
	return (struct range){0};
}
