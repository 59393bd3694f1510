/* Bytes as lower-case hexadecimal digits. */
#ifndef ALCOVE_BASE_HEX_H
#define ALCOVE_BASE_HEX_H

#include <stdbool.h>
#include <stddef.h>

#define HEX_DIGITS "0123456789abcdef"
#define HEX_TEXT_BYTES(bytes) (2 * (bytes) + 1)

/* text needs HEX_TEXT_BYTES(length). */
void hex_encode(const void *bytes, size_t length, char *text);

/* False unless the text starts with the digits of that many bytes. */
bool hex_decode(const char *text, void *bytes, size_t length);

#endif
