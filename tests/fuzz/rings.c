/*
 * The input is a slot, and then steps of its driver. A device may change only its used rings and
 * the buffers that are marked as writable, and must hand back the chains that it took, in order.
 */
#include <errno.h>
#include <linux/virtio_mmio.h>
#include <sys/socket.h>

#include "base/watch.h"
#include "fuzz.h"
#include "small_zone.h"

#define MAX_STEPS 64
#define RING_AREA_BYTES 0x400

enum step {
	OPEN_QUEUE,
	DESCRIBE,
	OFFER,
	STORE,
	WRITE_REGISTER,
	NOTIFY,
	ARRIVE, /* a frame, for the network */
	STEP_COUNT,
};

static struct virtio_device *device;
static int cable[2];
static bool has_ended;

static struct {
	struct virtio_state state;
	char ram[SMALL_RAM_BYTES];
	char is_writable[SMALL_RAM_BYTES];
} before;

static struct vring_desc descriptor_before(const struct virtqueue *queue, uint32_t index)
{
	struct vring_desc descriptor;

	REQUIRE(index < queue->size);
	memcpy(&descriptor, before.ram + queue->descriptors + index * sizeof(descriptor),
	       sizeof(descriptor));
	return descriptor;
}

static bool is_in_ram(uint64_t address, uint64_t length)
{
	return address < SMALL_RAM_BYTES && length <= SMALL_RAM_BYTES - address;
}

static size_t used_ring_bytes(const struct virtqueue *queue)
{
	return sizeof(struct vring_used) + queue->size * sizeof(struct vring_used_elem) +
	       queue->has_event_index * sizeof(uint16_t);
}

static bool is_writable(uint64_t address, size_t length)
{
	REQUIRE(is_in_ram(address, length));
	return memchr(before.is_writable + address, true, length);
}

/* Returns false if the device could rewrite its own rings, since then anything may follow. */
static bool mark_writable(void)
{
	const struct virtqueue *first = before.state.queues, *end = first + VIRTIO_MAX_QUEUES;
	bool overlaps = false;

	memset(before.is_writable, false, SMALL_RAM_BYTES);
	for (const struct virtqueue *queue = first; queue < end; queue++) {
		for (uint32_t i = 0; queue->is_ready && i < queue->size; i++) {
			struct vring_desc part = descriptor_before(queue, i);

			if ((part.flags & VRING_DESC_F_WRITE) && is_in_ram(part.addr, part.len))
				memset(before.is_writable + part.addr, true, part.len);
		}
	}
	for (const struct virtqueue *queue = first; queue < end; queue++) {
		if (!queue->is_ready)
			continue;
		overlaps |= is_writable(queue->used, used_ring_bytes(queue));
		memset(before.is_writable + queue->used, true, used_ring_bytes(queue));
	}
	for (const struct virtqueue *queue = first; queue < end; queue++)
		overlaps |=
			queue->is_ready &&
			(is_writable(queue->descriptors, queue->size * sizeof(struct vring_desc)) ||
			 is_writable(queue->available, (2 + queue->size + queue->has_event_index) *
							       sizeof(uint16_t)));
	return !overlaps;
}

static uint64_t writable_bytes(const struct virtqueue *queue, uint16_t head)
{
	struct vring_desc part = {.flags = VRING_DESC_F_NEXT, .next = head};
	uint64_t bytes = 0;

	for (uint32_t count = 0; part.flags & VRING_DESC_F_NEXT; count++) {
		part = descriptor_before(queue, part.next);
		REQUIRE(count < queue->size && is_in_ram(part.addr, part.len));
		bytes += part.flags & VRING_DESC_F_WRITE ? part.len : 0;
	}
	return bytes;
}

static void check_used(const struct virtqueue *old, const struct virtqueue *queue)
{
	const struct vring_avail *offered = fake_at(queue->available);
	const struct vring_used *used = fake_at(queue->used);
	uint16_t count = queue->next_used - old->next_used;

	REQUIRE(count <= queue->size && (!count || used->idx == queue->next_used));
	REQUIRE(has_ended || queue->next_used == queue->next_available);
	for (uint16_t i = old->next_used; i != queue->next_used; i++) {
		struct vring_used_elem element = used->ring[i % queue->size];

		/* A VMM ends at the bad chain, where the network here goes on to the next. */
		REQUIRE(element.id == offered->ring[i % queue->size] ||
			(has_ended && device == &zone.machine.net.device));
		REQUIRE(element.len <= writable_bytes(queue, element.id));
	}
}

static void check_effects(void)
{
	const char *ram = fake_at(0);

	REQUIRE(!zone.discards || is_in_ram(zone.last_discard.address, zone.last_discard.bytes));
	if (!mark_writable())
		return;
	for (size_t line = 0; line < SMALL_RAM_BYTES; line += RING_AREA_BYTES)
		if (memcmp(ram + line, before.ram + line, RING_AREA_BYTES) != 0)
			for (size_t i = line; i < line + RING_AREA_BYTES; i++)
				REQUIRE(ram[i] == before.ram[i] || before.is_writable[i]);
	for (int i = 0; i < VIRTIO_MAX_QUEUES; i++)
		if (before.state.queues[i].is_ready && device->state.queues[i].is_ready)
			check_used(&before.state.queues[i], &device->state.queues[i]);
}

static void remember(void)
{
	before.state = device->state;
	memcpy(before.ram, fake_at(0), SMALL_RAM_BYTES);
}

static void end_zone(const struct error *error)
{
	REQUIRE(error->code == EPROTO);
	has_ended = true;
}

static void write_register(uint32_t offset, uint32_t value)
{
	pthread_mutex_lock(device->lock);
	if (virtio_write(device, offset, value, &zone.error) < 0)
		end_zone(&zone.error);
	pthread_mutex_unlock(device->lock);
	machine_quiesce(&zone.machine);
}

static void deliver_frame(struct input frame)
{
	struct watch_batch batch;

	send(cable[0], frame.bytes, frame.length, MSG_DONTWAIT | MSG_NOSIGNAL);
	watch_wait(&batch, 0);
	watch_dispatch(&batch);
}

/* Each queue has three areas, in this order: descriptors, available and used. */
static void take_step(struct input *input)
{
	enum step step = input_u8(input) % STEP_COUNT;
	uint8_t number = input_u8(input);
	uint32_t area = number % VIRTIO_MAX_QUEUES * 3 * RING_AREA_BYTES;
	struct vring_avail *offered = fake_at(area + RING_AREA_BYTES);

	if (step == OPEN_QUEUE) {
		write_register(VIRTIO_MMIO_QUEUE_SEL, number);
		write_register(VIRTIO_MMIO_QUEUE_NUM, input_u16(input));
		write_register(VIRTIO_MMIO_QUEUE_DESC_LOW, area);
		write_register(VIRTIO_MMIO_QUEUE_AVAIL_LOW, area + RING_AREA_BYTES);
		write_register(VIRTIO_MMIO_QUEUE_USED_LOW, area + 2 * RING_AREA_BYTES);
		write_register(VIRTIO_MMIO_QUEUE_READY, true);
	} else if (step == DESCRIBE) {
		struct vring_desc *descriptor =
			(struct vring_desc *)fake_at(area) + input_u8(input);

		input_fill(input, descriptor, sizeof(*descriptor));
	} else if (step == OFFER) {
		uint32_t size = device->state.queues[number % VIRTIO_MAX_QUEUES].size;

		offered->ring[offered->idx++ % (size ?: 1) % VIRTQUEUE_MAX_SIZE] = input_u8(input);
	} else if (step == STORE) {
		input_fill(input, fake_at(input_u16(input) % (SMALL_RAM_BYTES - number + 1)),
			   number);
	} else {
		remember();
		if (step == WRITE_REGISTER)
			write_register(number, input_u32(input));
		else if (step == NOTIFY)
			write_register(VIRTIO_MMIO_QUEUE_NOTIFY, number);
		else
			deliver_frame(input_take(input, number));
		check_effects();
	}
}

static int ignore(struct vsock_connection *connection, const char *bytes, size_t length,
		  struct error *error)
{
	(void)connection;
	(void)error;
	REQUIRE(bytes && length && length <= VSOCK_MAX_PAYLOAD_BYTES);
	return 0;
}

static void connect_far_ends(bool has_broker)
{
	static const struct vsock_handler handler = {.received = ignore};
	static struct vsock_connection connection;
	static bool has_watches;

	has_watches = has_watches || !watch_setup();
	vsock_await(&zone.machine.vsock, &connection, 1, &handler, NULL);
	vsock_send(&connection, "some bytes for the zone", 23);
	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, cable));
	zone.machine.net.fail = zone.machine.disks.fail = end_zone;
	(has_broker ? net_connect_broker : net_connect_tap)(&zone.machine.net, cable[1]);
}

FUZZ(input)
{
	uint8_t choice = input_u8(input);

	small_zone_open();
	connect_far_ends(choice & 0x80);
	device = zone.machine.slots[(choice & 0x7f) % SLOT_FIRST_VOLUME];
	has_ended = false;
	for (int steps = 0; steps < MAX_STEPS && input->length && !has_ended; steps++)
		take_step(input);
	close(cable[0]);
	watch_close(&zone.machine.net.tap);
	stack_leave(&zone.machine.net.stack);
	small_zone_close();
}
