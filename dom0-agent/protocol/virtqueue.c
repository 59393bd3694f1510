#include "protocol/virtqueue.h"

#include <errno.h>
#include <linux/virtio_ring.h>
#include <string.h>
#include <sys/param.h>

static struct vring_avail *available_ring(const struct virtqueue *queue,
					  const struct guest_memory *memory)
{
	return guest_memory_at(memory, queue->available,
			       sizeof(struct vring_avail) +
				       (queue->size + queue->has_event_index) * sizeof(uint16_t));
}

static struct vring_used *used_ring(const struct virtqueue *queue,
				    const struct guest_memory *memory)
{
	return guest_memory_at(memory, queue->used,
			       sizeof(struct vring_used) +
				       queue->size * sizeof(struct vring_used_elem) +
				       queue->has_event_index * sizeof(uint16_t));
}

static int broken(struct error *error, const char *how)
{
	return error_set(error, EPROTO, "a virtqueue %s", how);
}

int virtqueue_enable(struct virtqueue *queue, const struct guest_memory *memory, uint32_t max_size,
		     struct error *error)
{
	if (!queue->size || queue->size > max_size || !powerof2(queue->size))
		return broken(error, "has a size that is not allowed");
	if (queue->descriptors % VRING_DESC_ALIGN_SIZE ||
	    queue->available % VRING_AVAIL_ALIGN_SIZE || queue->used % VRING_USED_ALIGN_SIZE)
		return broken(error, "is misaligned");
	if (!guest_memory_at(memory, queue->descriptors, queue->size * sizeof(struct vring_desc)) ||
	    !available_ring(queue, memory) || !used_ring(queue, memory))
		return broken(error, "lies outside RAM");
	queue->is_ready = true;
	return 0;
}

static int add_part(struct chain *chain, const struct guest_memory *memory,
		    const struct vring_desc *descriptor, struct error *error)
{
	bool is_writable = descriptor->flags & VRING_DESC_F_WRITE;
	struct buffers *buffers = is_writable ? &chain->writable : &chain->readable;
	void *start = guest_memory_at(memory, descriptor->addr, descriptor->len);

	if (descriptor->flags & VRING_DESC_F_INDIRECT)
		return broken(error, "has an indirect descriptor where none may be");
	if (!start)
		return broken(error, "has a buffer outside RAM");
	if (!is_writable && chain->writable.count)
		return broken(error, "has a readable buffer after a writable one");
	if (!descriptor->len)
		return 0;
	if (!is_writable)
		chain->writable.parts++;
	buffers->parts[buffers->count++] = (struct iovec){start, descriptor->len};
	buffers->bytes += descriptor->len;
	return 0;
}

static int walk_chain(const struct virtqueue *queue, const struct guest_memory *memory,
		      struct chain *chain, struct error *error)
{
	struct vring_desc descriptor = {.next = chain->head};
	uint64_t table = queue->descriptors;
	uint32_t table_size = queue->size;

	chain->readable = chain->writable = (struct buffers){.parts = chain->parts};
	for (uint32_t step = 0; step < queue->size; step++) {
		uint64_t address = table + descriptor.next * sizeof(descriptor);

		if (descriptor.next >= table_size ||
		    !guest_memory_read(memory, address, &descriptor, sizeof(descriptor)))
			return broken(error, "names a descriptor that it does not have");
		/* Linux puts all of a chain into the table, or none of it. */
		if (!step && queue->has_indirect && (descriptor.flags & VRING_DESC_F_INDIRECT)) {
			table = descriptor.addr;
			table_size = descriptor.len / sizeof(descriptor);
			descriptor.next = 0;
			continue;
		}
		if (add_part(chain, memory, &descriptor, error) < 0)
			return -1;
		if (!(descriptor.flags & VRING_DESC_F_NEXT))
			return 1;
	}
	return broken(error, "has a loop");
}

int virtqueue_pop_again(const struct virtqueue *queue, const struct guest_memory *memory,
			uint16_t head, struct chain *chain, struct error *error)
{
	chain->head = head;
	return walk_chain(queue, memory, chain, error);
}

int virtqueue_pop(struct virtqueue *queue, const struct guest_memory *memory, struct chain *chain,
		  struct error *error)
{
	if (!queue->is_ready)
		return 0;
	const struct vring_avail *ring = available_ring(queue, memory);
	uint16_t waiting = __atomic_load_n(&ring->idx, __ATOMIC_ACQUIRE) - queue->next_available;

	if (!waiting)
		return 0;
	if (waiting > queue->size)
		return broken(error, "offers more buffers than it holds");
	chain->head = __atomic_load_n(&ring->ring[queue->next_available++ % queue->size],
				      __ATOMIC_RELAXED);
	return walk_chain(queue, memory, chain, error);
}

void virtqueue_stage(struct virtqueue *queue, const struct guest_memory *memory, uint16_t head,
		     uint32_t written)
{
	used_ring(queue, memory)->ring[queue->next_used++ % queue->size] =
		(struct vring_used_elem){head, written};
}

uint16_t virtqueue_publish(const struct virtqueue *queue, const struct guest_memory *memory,
			   uint16_t next_used)
{
	struct vring_used *ring = used_ring(queue, memory);
	uint16_t before = __atomic_load_n(&ring->idx, __ATOMIC_RELAXED);

	__atomic_store_n(&ring->idx, next_used, __ATOMIC_RELEASE);
	return before;
}

void virtqueue_push(struct virtqueue *queue, const struct guest_memory *memory,
		    const struct chain *chain, uint32_t written)
{
	virtqueue_stage(queue, memory, chain->head, written);
	virtqueue_publish(queue, memory, queue->next_used);
}

bool virtqueue_wants_interrupt(const struct virtqueue *queue, const struct guest_memory *memory,
			       uint16_t used_before)
{
	const struct vring_avail *ring = available_ring(queue, memory);

	/* The driver makes its wish and then reads the used index; we must do the reverse. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (queue->has_event_index)
		return vring_need_event(__atomic_load_n(&ring->ring[queue->size], __ATOMIC_RELAXED),
					queue->next_used, used_before);
	return !(__atomic_load_n(&ring->flags, __ATOMIC_RELAXED) & VRING_AVAIL_F_NO_INTERRUPT);
}

void virtqueue_set_notifications(const struct virtqueue *queue, const struct guest_memory *memory,
				 bool are_wanted)
{
	if (!queue->is_ready)
		return;

	struct vring_used *ring = used_ring(queue, memory);

	/* An event index asks for one notification, so it need not be taken back. */
	if (!queue->has_event_index)
		__atomic_store_n(&ring->flags, are_wanted ? 0 : VRING_USED_F_NO_NOTIFY,
				 __ATOMIC_SEQ_CST);
	else if (are_wanted)
		__atomic_store_n((uint16_t *)&ring->ring[queue->size], queue->next_available,
				 __ATOMIC_SEQ_CST);
}

void virtqueue_ask_for_batch(const struct virtqueue *queue, const struct guest_memory *memory,
			     uint16_t chains)
{
	if (queue->is_ready && queue->has_event_index)
		__atomic_store_n((uint16_t *)&used_ring(queue, memory)->ring[queue->size],
				 queue->next_available + chains - 1, __ATOMIC_SEQ_CST);
}

static bool consume(struct buffers *buffers, char *to, const char *from, size_t length)
{
	if (length > buffers->bytes)
		return false;
	buffers->bytes -= length;
	for (size_t done = 0; done < length;) {
		struct iovec *part = buffers->parts;
		size_t step = MIN(length - done, part->iov_len);

		if (to)
			memcpy(to + done, part->iov_base, step);
		if (from)
			memcpy(part->iov_base, from + done, step);
		done += step;
		*part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
		if (!part->iov_len) {
			buffers->parts++;
			buffers->count--;
		}
	}
	return true;
}

bool buffers_read(struct buffers *buffers, void *to, size_t length)
{
	return consume(buffers, to, NULL, length);
}

bool buffers_write(struct buffers *buffers, const void *from, size_t length)
{
	return consume(buffers, NULL, from, length);
}

bool buffers_skip(struct buffers *buffers, size_t length)
{
	return consume(buffers, NULL, NULL, length);
}

bool buffers_limit(struct buffers *buffers, size_t length)
{
	if (length > buffers->bytes)
		return false;
	while (buffers->bytes > length) {
		struct iovec *part = &buffers->parts[buffers->count - 1];
		size_t step = MIN(buffers->bytes - length, part->iov_len);

		buffers->bytes -= step;
		part->iov_len -= step;
		buffers->count -= !part->iov_len;
	}
	return true;
}

uint8_t *buffers_take_last(struct buffers *buffers)
{
	if (!buffers->bytes)
		return NULL;
	struct iovec *part = &buffers->parts[buffers->count - 1];

	buffers->bytes--;
	if (!--part->iov_len)
		buffers->count--;
	return (uint8_t *)part->iov_base + part->iov_len;
}
