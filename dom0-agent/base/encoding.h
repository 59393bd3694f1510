/* Bytes as text: lower-case hexadecimal digits, and RFC 4648's base64. */
#ifndef ALCOVE_BASE_ENCODING_H
#define ALCOVE_BASE_ENCODING_H

#include <stdbool.h>
#include <stddef.h>

#define HEX_DIGITS "0123456789abcdef"
#define HEX_TEXT_BYTES(bytes) (2 * (bytes) + 1)

/* text needs HEX_TEXT_BYTES(length). */
void hex_encode(const void *bytes, size_t length, char *text);

/* False unless the text starts with the digits of that many bytes. */
bool hex_decode(const char *text, void *bytes, size_t length);

/* These two take text, and their results are to be freed. */
char *base64_encode_text(const char *text);

/* Padding is optional. Returns NULL for anything else that is not base64. */
char *base64_decode_text(const char *encoded);

#endif
