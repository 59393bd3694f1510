#include "base/byte_queue.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

void byte_queue_append(struct byte_queue *queue, const void *bytes, size_t length)
{
	if (!length)
		return;
	size_t needed = queue->length + length;

	if (queue->start + needed > queue->capacity) {
		if (queue->start)
			memmove(queue->storage, byte_queue_front(queue), queue->length);
		queue->start = 0;
		/* The slack pays for the next move. */
		if (needed > queue->capacity / 2) {
			queue->capacity = 2 * needed;
			queue->storage = memory_resize(queue->storage, queue->capacity);
		}
	}
	memcpy(byte_queue_front(queue) + queue->length, bytes, length);
	queue->length = needed;
}

void byte_queue_drop(struct byte_queue *queue, size_t length)
{
	queue->start += length;
	queue->length -= length;
	if (!queue->length)
		byte_queue_clear(queue);
}

void byte_queue_clear(struct byte_queue *queue)
{
	free(queue->storage);
	*queue = (struct byte_queue){0};
}
