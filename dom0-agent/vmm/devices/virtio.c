#include "vmm/devices/virtio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <string.h>

#define MAGIC 0x74726976  /* "virt" */
#define VENDOR 0x76636c41 /* "Alcv" */
#define MODERN_VERSION 2

static uint64_t offered_features(const struct virtio_device *device)
{
	return device->features | 1ULL << VIRTIO_F_VERSION_1;
}

static uint32_t queue_max_size(const struct virtio_device *device, uint32_t queue)
{
	return queue < VIRTIO_MAX_QUEUES ? device->kind->queue_sizes[queue] : 0;
}

static uint64_t read_config(const struct virtio_device *device, size_t offset, size_t size)
{
	uint64_t value = 0;

	if (offset + size <= device->config_bytes)
		memcpy(&value, (const char *)device->config + offset, size);
	return value;
}

uint64_t virtio_read(struct virtio_device *device, uint32_t offset, size_t size)
{
	const struct virtio_state *state = &device->state;
	uint32_t max_size = queue_max_size(device, state->queue_select);

	if (offset >= VIRTIO_MMIO_CONFIG)
		return read_config(device, offset - VIRTIO_MMIO_CONFIG, size);
	switch (offset) {
	case VIRTIO_MMIO_MAGIC_VALUE:
		return MAGIC;
	case VIRTIO_MMIO_VERSION:
		return MODERN_VERSION;
	case VIRTIO_MMIO_DEVICE_ID:
		return device->kind->id;
	case VIRTIO_MMIO_VENDOR_ID:
		return VENDOR;
	case VIRTIO_MMIO_DEVICE_FEATURES:
		if (state->device_features_select > 1)
			return 0;
		return (uint32_t)(offered_features(device) >> (32 * state->device_features_select));
	case VIRTIO_MMIO_QUEUE_NUM_MAX:
		return max_size;
	case VIRTIO_MMIO_QUEUE_READY:
		return max_size && state->queues[state->queue_select].is_ready;
	case VIRTIO_MMIO_INTERRUPT_STATUS:
		return VIRTIO_MMIO_INT_VRING;
	case VIRTIO_MMIO_STATUS:
		return state->status;
	default:
		return 0;
	}
}

static void set_half(uint64_t *whole, bool is_high, uint32_t value)
{
	*whole = is_high ? (uint64_t)value << 32 | (uint32_t)*whole : *whole >> 32 << 32 | value;
}

int virtio_enable_queue(struct virtio_device *device, unsigned int index, struct error *error)
{
	struct virtqueue *queue = &device->state.queues[index];

	if (queue->is_ready)
		return 0;
	queue->has_event_index =
		device->features & device->state.driver_features & 1 << VIRTIO_RING_F_EVENT_IDX;
	return virtqueue_enable(queue, device->memory, queue_max_size(device, index), error);
}

static int write_queue_register(struct virtio_device *device, uint32_t offset, uint32_t value,
				struct error *error)
{
	uint32_t max_size = queue_max_size(device, device->state.queue_select);
	bool is_high = offset & sizeof(uint32_t);

	if (!max_size)
		return 0;
	struct virtqueue *queue = &device->state.queues[device->state.queue_select];

	if (offset == VIRTIO_MMIO_QUEUE_READY && value)
		return virtio_enable_queue(device, device->state.queue_select, error);
	if (offset == VIRTIO_MMIO_QUEUE_READY)
		*queue = (struct virtqueue){0};
	/* What virtqueue_enable() checked must stay true. */
	if (queue->is_ready)
		return 0;
	if (offset == VIRTIO_MMIO_QUEUE_NUM)
		queue->size = value;
	else if (offset == VIRTIO_MMIO_QUEUE_DESC_LOW || offset == VIRTIO_MMIO_QUEUE_DESC_HIGH)
		set_half(&queue->descriptors, is_high, value);
	else if (offset == VIRTIO_MMIO_QUEUE_AVAIL_LOW || offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH)
		set_half(&queue->available, is_high, value);
	else if (offset == VIRTIO_MMIO_QUEUE_USED_LOW || offset == VIRTIO_MMIO_QUEUE_USED_HIGH)
		set_half(&queue->used, is_high, value);
	return 0;
}

static void write_status(struct virtio_device *device, uint32_t status)
{
	struct virtio_state *state = &device->state;

	if (!status)
		*state = (struct virtio_state){0};
	if (state->driver_features & ~offered_features(device))
		status &= ~VIRTIO_CONFIG_S_FEATURES_OK;
	state->status = status;
}

int virtio_write(struct virtio_device *device, uint32_t offset, uint32_t value, struct error *error)
{
	struct virtio_state *state = &device->state;

	switch (offset) {
	case VIRTIO_MMIO_QUEUE_NOTIFY:
		return queue_max_size(device, value) ? device->kind->notify(device, value, error)
						     : 0;
	case VIRTIO_MMIO_INTERRUPT_ACK:
		return 0;
	case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
		state->device_features_select = value;
		return 0;
	case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
		state->driver_features_select = value;
		return 0;
	case VIRTIO_MMIO_DRIVER_FEATURES:
		if (state->driver_features_select <= 1)
			set_half(&state->driver_features, state->driver_features_select, value);
		return 0;
	case VIRTIO_MMIO_QUEUE_SEL:
		state->queue_select = value;
		return 0;
	case VIRTIO_MMIO_STATUS:
		write_status(device, value);
		return 0;
	default:
		return write_queue_register(device, offset, value, error);
	}
}

/* Interrupts are edges on unshared pins, and no configuration changes, so no cause need be kept. */
bool virtio_is_stateless(uint32_t offset)
{
	return offset == VIRTIO_MMIO_INTERRUPT_STATUS || offset == VIRTIO_MMIO_INTERRUPT_ACK;
}

int virtio_take_doorbell(struct virtio_device *device, uint32_t offset, uint32_t value)
{
	if (!device->kick_fds || offset != VIRTIO_MMIO_QUEUE_NOTIFY ||
	    !queue_max_size(device, value) || (device->given_doorbells & 1U << value))
		return -1;
	device->given_doorbells |= 1U << value;
	return device->kick_fds[value];
}

void virtio_interrupt(struct virtio_device *device, unsigned int queue)
{
	if (virtqueue_wants_interrupt(&device->state.queues[queue], device->memory, 0))
		ioapic_raise(device->ioapic, device->pin);
}

/* The driver may have reset the device since they were staged. */
void virtio_publish(struct virtio_device *device, unsigned int queue, uint16_t next_used)
{
	const struct virtqueue *ring = &device->state.queues[queue];

	if (ring->is_ready &&
	    virtqueue_wants_interrupt(ring, device->memory,
				      virtqueue_publish(ring, device->memory, next_used)))
		ioapic_raise(device->ioapic, device->pin);
}

void virtio_deliver(struct virtio_device *device, unsigned int queue)
{
	if (!device->gate || !device->gate->holds(device->gate, queue))
		virtio_publish(device, queue, device->state.queues[queue].next_used);
}

int virtio_serve(struct virtio_device *device, unsigned int queue,
		 ssize_t (*serve)(struct virtio_device *, struct chain *, struct error *),
		 struct error *error)
{
	struct virtqueue *ring = &device->state.queues[queue];
	struct chain chain;
	uint32_t served = 0;

	for (; served < ring->size; served++) {
		int found = virtqueue_pop(ring, device->memory, &chain, error);

		if (!found)
			break;
		ssize_t written = found < 0 ? -1 : serve(device, &chain, error);

		if (written == VIRTIO_NOT_NOW) {
			ring->next_available--;
			break;
		}
		if (written < 0)
			return -1;
		virtqueue_push(ring, device->memory, &chain, (uint32_t)written);
	}
	if (served)
		virtio_interrupt(device, queue);
	return 0;
}
