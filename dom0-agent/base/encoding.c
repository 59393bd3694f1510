#include "base/encoding.h"

#include <string.h>

#include "base/memory.h"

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

/* Not OpenSSL's, since loading that library would slow every start of the CLI. */

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode_text(const char *text)
{
	size_t length = (strlen(text) + 2) / 3 * 4, used = 0;
	char *encoded = memset(memory_zeroed(length + 1), '=', length);
	unsigned int bits = 0, count = 0;

	for (; *text; text++) {
		bits = bits << 8 | (unsigned char)*text;
		for (count += 8; count >= 6; count -= 6)
			encoded[used++] = alphabet[bits >> (count - 6) & 0x3f];
	}
	if (count)
		encoded[used] = alphabet[bits << (6 - count) & 0x3f];
	return encoded;
}

char *base64_decode_text(const char *encoded)
{
	size_t length = strspn(encoded, alphabet), used = 0;
	unsigned int bits = 0, count = 0;

	if (encoded[length + strspn(encoded + length, "=")] || length % 4 == 1)
		return NULL;

	char *text = memory_zeroed(length + 1);

	for (size_t i = 0; i < length; i++) {
		bits = bits << 6 | (unsigned int)(strchr(alphabet, encoded[i]) - alphabet);
		count += 6;
		if (count >= 8) {
			count -= 8;
			text[used++] = (char)(bits >> count);
		}
	}
	return text;
}
