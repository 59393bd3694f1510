/* A first-in, first-out run of bytes that holds no memory while it is empty. */
#ifndef ALCOVE_BASE_BYTE_QUEUE_H
#define ALCOVE_BASE_BYTE_QUEUE_H

#include <stddef.h>

/* Starts zeroed. Its user bounds it. */
struct byte_queue {
	char *storage;
	size_t capacity;
	size_t start;
	size_t length;
};

static inline char *byte_queue_front(const struct byte_queue *queue)
{
	return queue->start ? queue->storage + queue->start : queue->storage;
}

void byte_queue_append(struct byte_queue *queue, const void *bytes, size_t length);
void byte_queue_drop(struct byte_queue *queue, size_t length);
void byte_queue_clear(struct byte_queue *queue);

#endif
