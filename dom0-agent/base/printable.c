#include "base/printable.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static bool is_control(uint32_t point)
{
	return point < 0x20 || (point >= 0x7f && point <= 0x9f) || point == 0x61c ||
	       point == 0x200e || point == 0x200f || (point >= 0x2028 && point <= 0x202e) ||
	       (point >= 0x2066 && point <= 0x2069);
}

/* Returns the length, 0 if cut short, or -1. The C library's decoder would need a locale. */
static int decode(const uint8_t *bytes, size_t length, uint32_t *point)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
	size_t count = *bytes < 0xe0 ? 2 : 3 + (*bytes >= 0xf0);

	*point = *bytes;
	if (*bytes < 0x80)
		return 1;
	if (*bytes < 0xc2 || *bytes > 0xf4)
		return -1;
	*point &= 0x7f >> count;
	for (size_t i = 1; i < count; i++) {
		if (i == length)
			return 0;
		if ((bytes[i] & 0xc0) != 0x80)
			return -1;
		*point = *point << 6 | (bytes[i] & 0x3f);
	}
	if (*point < least[count] || *point > 0x10ffff || (*point >= 0xd800 && *point <= 0xdfff))
		return -1;
	return (int)count;
}

size_t printable_next(const char *bytes, size_t length, char escape[PRINTABLE_ESCAPE_BYTES + 1])
{
	uint32_t point;
	int count = decode((const uint8_t *)bytes, length, &point);

	*escape = '\0';
	if (count < 0 || (count && is_control(point)))
		(void)snprintf(escape, PRINTABLE_ESCAPE_BYTES + 1, "\\u%04x",
			       (uint16_t)(count < 0 ? (uint8_t)*bytes : point));
	return count < 0 ? 1 : (size_t)count;
}

void printable_copy(char *to, size_t capacity, const char *text)
{
	char escape[PRINTABLE_ESCAPE_BYTES + 1];

	/* The NUL counts, so that a character that it cuts short is damage. */
	for (size_t left = strlen(text) + 1; *text;) {
		size_t count = printable_next(text, left, escape);
		size_t shown = *escape ? PRINTABLE_ESCAPE_BYTES : count;

		if (shown >= capacity)
			break;
		to = mempcpy(to, *escape ? escape : text, shown);
		capacity -= shown;
		text += count;
		left -= count;
	}
	*to = '\0';
}
