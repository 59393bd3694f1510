/* The transport that all virtio devices share (virtio 1.2, "Virtio Over MMIO"). */
#ifndef ALCOVE_VMM_VIRTIO_H
#define ALCOVE_VMM_VIRTIO_H

#include "protocol/virtqueue.h"
#include "vmm/devices/ioapic.h"

#define VIRTIO_MAX_QUEUES 3
#define VIRTIO_NOT_NOW (-2)

struct virtio_device;

struct virtio_kind {
	uint32_t id;
	uint16_t queue_sizes[VIRTIO_MAX_QUEUES]; /* 0: no such queue */
	/* Serves a queue that the driver has filled. A failure ends the zone. */
	int (*notify)(struct virtio_device *device, unsigned int queue, struct error *error);
};

/* Plain data, so that it can be saved. */
struct virtio_state {
	uint64_t driver_features;
	uint32_t device_features_select;
	uint32_t driver_features_select;
	uint32_t queue_select;
	uint32_t status;
	struct virtqueue queues[VIRTIO_MAX_QUEUES];
};

/* Stands before the queue by which a device brings things in from outside. */
struct virtio_gate {
	/* Whether it keeps the staged chains back, to publish them itself later. */
	bool (*holds)(struct virtio_gate *gate, unsigned int queue);
};

/* The first member of each device. */
struct virtio_device {
	/* Set by the device. */
	const struct virtio_kind *kind;
	uint64_t features;
	const void *config;
	size_t config_bytes;
	/* Once a notification only signals one of these: an eventfd for each queue. */
	const int *kick_fds;
	/* Set by the machine. */
	const struct guest_memory *memory;
	struct ioapic *ioapic;
	unsigned int pin;
	pthread_mutex_t *lock;	  /* held across every call below, and guards the whole device */
	struct virtio_gate *gate; /* or NULL */

	struct virtio_state state;
	uint32_t given_doorbells; /* a bit for each queue */
};

uint64_t virtio_read(struct virtio_device *device, uint32_t offset, size_t size);
int virtio_write(struct virtio_device *device, uint32_t offset, uint32_t value,
		 struct error *error);

/* With the features that the driver has agreed to. */
int virtio_enable_queue(struct virtio_device *device, unsigned int index, struct error *error);

/* Whether that register always reads the same, and ignores what is written. */
bool virtio_is_stateless(uint32_t offset);

/* The eventfd that this write does no more than signal, or -1. Each is given only once. */
int virtio_take_doorbell(struct virtio_device *device, uint32_t offset, uint32_t value);

/* Tells the driver that a queue has used buffers, unless it asked not to be told. */
void virtio_interrupt(struct virtio_device *device, unsigned int queue);

/* Lets the driver see the staged chains, up to that value of next_used, and tells it. */
void virtio_publish(struct virtio_device *device, unsigned int queue, uint16_t next_used);

/* The same for all of them, once the gate allows it. */
void virtio_deliver(struct virtio_device *device, unsigned int queue);

/*
 * Passes a queue's chains to serve, which returns the bytes that it wrote or -1, and then
 * interrupts. It takes one ring's worth at most: a driver that adds more also notifies again.
 * VIRTIO_NOT_NOW from serve leaves that chain and the rest in the queue.
 */
int virtio_serve(struct virtio_device *device, unsigned int queue,
		 ssize_t (*serve)(struct virtio_device *, struct chain *, struct error *),
		 struct error *error);

#endif
