/* As much of X.690's DER as trust stores need: one-byte tags, and definite lengths. */
#ifndef ALCOVE_INIT_TRUST_DER_H
#define ALCOVE_INIT_TRUST_DER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/byte_queue.h"

#define scoped_bytes __attribute__((cleanup(byte_queue_clear)))

enum der_tag {
	DER_INTEGER = 0x02,
	DER_OCTETS = 0x04,
	DER_OID = 0x06,
	DER_UTF8 = 0x0c,
	DER_SEQUENCE = 0x30,
	DER_SET = 0x31,
	DER_FIRST_CHOICE = 0xa0, /* [0] */
};

struct span {
	const uint8_t *bytes;
	size_t length;
};

static inline struct span span_of(const struct byte_queue *queue)
{
	return (struct span){(const uint8_t *)byte_queue_front(queue), queue->length};
}

/* Steps over the first element, if it is whole and has that tag. The contents may be the input. */
bool der_take(struct span *input, enum der_tag tag, struct span *contents);

/* Makes all of it the contents of one element, and puts the bytes of before ahead of that. */
void der_wrap(struct byte_queue *contents, enum der_tag tag, struct span before);

/* Decodes the first certificate of a PEM text. */
bool der_from_pem(const char *pem, struct byte_queue *certificate);

/* The number that names a certificate in one of OpenSSL's hashed folders, for a zone's CA only. */
bool der_subject_hash(struct span certificate, uint32_t *hash);

#endif
