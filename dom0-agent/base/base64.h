/* RFC 4648's base64, for text. The results are to be freed. */
#ifndef ALCOVE_BASE_BASE64_H
#define ALCOVE_BASE_BASE64_H

char *base64_encode_text(const char *text);

/* Padding is optional. Returns NULL for anything else that is not base64. */
char *base64_decode_text(const char *encoded);

#endif
