#include "base/hex.h"

#include <string.h>

static const char digits[] = HEX_DIGITS;

void hex_encode(const void *bytes, size_t length, char *text)
{
	for (const unsigned char *byte = bytes; length--; byte++) {
		*text++ = digits[*byte >> 4];
		*text++ = digits[*byte & 0xf];
	}
	*text = '\0';
}

bool hex_decode(const char *text, void *bytes, size_t length)
{
	if (strspn(text, digits) < 2 * length)
		return false;
	for (unsigned char *byte = bytes; length--; text += 2)
		*byte++ = (unsigned char)((strchr(digits, text[0]) - digits) << 4 |
					  (strchr(digits, text[1]) - digits));
	return true;
}
