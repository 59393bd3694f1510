/* The device's side of a split virtqueue (virtio 1.2, "Split Virtqueues"). */
#ifndef ALCOVE_PROTOCOL_VIRTQUEUE_H
#define ALCOVE_PROTOCOL_VIRTQUEUE_H

#include <sys/uio.h>

#include "base/error.h"
#include "protocol/guest_memory.h"

#define VIRTQUEUE_MAX_SIZE 256

/* Plain data, so that it can be saved. Nothing but the indexes changes while is_ready is set. */
struct virtqueue {
	uint64_t descriptors;
	uint64_t available;
	uint64_t used;
	uint32_t size;
	uint16_t next_available;
	uint16_t next_used;
	bool is_ready;
	bool has_indirect, has_event_index; /* the features of those names were agreed */
};

/* Checked pieces of the zone's RAM. */
struct buffers {
	struct iovec *parts;
	int count;
	size_t bytes;
};

struct chain {
	uint16_t head;
	struct buffers readable;
	struct buffers writable;
	struct iovec parts[VIRTQUEUE_MAX_SIZE];
};

/* Sets is_ready if the size is allowed and the three areas are aligned and in RAM. */
int virtqueue_enable(struct virtqueue *queue, const struct guest_memory *memory, uint32_t max_size,
		     struct error *error);

/* Returns 1 with a chain, 0 if there is none, or -1 if the driver broke the rules. */
int virtqueue_pop(struct virtqueue *queue, const struct guest_memory *memory, struct chain *chain,
		  struct error *error);
/* One that was popped by an earlier process, and never pushed. Returns 1 or -1 too. */
int virtqueue_pop_again(const struct virtqueue *queue, const struct guest_memory *memory,
			uint16_t head, struct chain *chain, struct error *error);
void virtqueue_push(struct virtqueue *queue, const struct guest_memory *memory,
		    const struct chain *chain, uint32_t written);

/* The two halves of a push. The driver sees chains up to a value that next_used has had. */
void virtqueue_stage(struct virtqueue *queue, const struct guest_memory *memory, uint16_t head,
		     uint32_t written);
/* Returns the value that the ring had, which the driver can have changed. */
uint16_t virtqueue_publish(const struct virtqueue *queue, const struct guest_memory *memory,
			   uint16_t next_used);

/* used_before is next_used as of the last call. Only an event index needs it. */
bool virtqueue_wants_interrupt(const struct virtqueue *queue, const struct guest_memory *memory,
			       uint16_t used_before);

/* After asking for notifications, pop again: a buffer may have come without one. */
void virtqueue_set_notifications(const struct virtqueue *queue, const struct guest_memory *memory,
				 bool are_wanted);

/* Asks for a notification only after that many. It may be missed, so wait with a time-out. */
void virtqueue_ask_for_batch(const struct virtqueue *queue, const struct guest_memory *memory,
			     uint16_t chains);

/* Each consumes the front of the buffers, or returns false if they are too short. */
bool buffers_read(struct buffers *buffers, void *to, size_t length);
bool buffers_write(struct buffers *buffers, const void *from, size_t length);
bool buffers_skip(struct buffers *buffers, size_t length);

/* Cuts them to that length, or returns false if they are shorter. */
bool buffers_limit(struct buffers *buffers, size_t length);

/* Takes off the last byte, and returns where it is; NULL if there is none. */
uint8_t *buffers_take_last(struct buffers *buffers);

#endif
