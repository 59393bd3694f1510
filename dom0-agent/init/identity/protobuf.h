/* The little of Protocol Buffers that the Workload API needs, over nanopb. */
#ifndef ALCOVE_INIT_IDENTITY_PROTOBUF_H
#define ALCOVE_INIT_IDENTITY_PROTOBUF_H

#include <stdint.h>

#include "base/byte_queue.h"

#define scoped_message __attribute__((cleanup(byte_queue_clear)))

void protobuf_add_bytes(struct byte_queue *message, uint32_t field, const void *bytes,
			size_t length);
void protobuf_add_text(struct byte_queue *message, uint32_t field, const char *text);
void protobuf_add_double(struct byte_queue *message, uint32_t field, double number);
void protobuf_add_message(struct byte_queue *message, uint32_t field,
			  const struct byte_queue *inner);

/*
 * Appends each string that the field has to words, with a NUL after it. Returns how many, or -1 if
 * the message is malformed or one of them holds a NUL.
 */
int protobuf_read_texts(const struct byte_queue *message, uint32_t field, struct byte_queue *words);

#endif
