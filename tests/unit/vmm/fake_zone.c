#include "fake_zone.h"

#include <errno.h>
#include <linux/virtio_mmio.h>
#include <sys/mman.h>
#include <sys/param.h>

#define ZONE_FD 1000
#define PML4 0x1000
#define PDPT 0x2000
#define CODE 0x3000
#define FIRST_FREE 0x100000
#define RECEIVE_BUFFER_BYTES 4096

struct fake_zone zone;
static struct fake_queue to_zone;
static struct fake_queue from_zone;

int __real_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument);

int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	if (fd != ZONE_FD)
		return __real_ioctl(fd, request, argument);
	if (request == ALCOVE_IOCTL_VCPU_INTERRUPT) {
		zone.interrupts++;
		zone.last_interrupt = *(struct alcove_vcpu_interrupt *)argument;
	}
	if (request == ALCOVE_IOCTL_DISCARD) {
		zone.discards++;
		zone.last_discard = *(struct alcove_memory_range *)argument;
	}
	if (request == ALCOVE_IOCTL_ZONE_INFO) {
		((struct alcove_zone_info *)argument)->shortages = zone.shortages;
		((struct alcove_zone_info *)argument)->resident_bytes = zone.resident_bytes +=
			zone.growth_bytes;
	}
	if (request == ALCOVE_IOCTL_LINE)
		zone.last_line = *(struct alcove_line *)argument;
	if (request == ALCOVE_IOCTL_DOZE)
		zone.is_dozing = (int)(uintptr_t)argument;
	if (request == ALCOVE_IOCTL_SHED || request == ALCOVE_IOCTL_REFILL)
		zone.has_shed = request == ALCOVE_IOCTL_SHED;
	zone.recalls += request == ALCOVE_IOCTL_VCPU_RECALL;
	errno = ENOMEM;
	return request == ALCOVE_IOCTL_POPULATE && zone.is_pool_dry ? -1 : 0;
}

static void note_disk_failure(const struct error *error)
{
	zone.disk_failure = *error;
}

int fake_zone_setup(void **state)
{
	(void)state;
	memset(&zone, 0, sizeof(zone));
	zone.next_free = FIRST_FREE;
	machine_init(&zone.machine, ZONE_FD);
	zone.machine.disks.fail = note_disk_failure;
	zone.machine.memory =
		(struct guest_memory){mmap(NULL, FAKE_RAM_BYTES, PROT_READ | PROT_WRITE,
					   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
				      FAKE_RAM_BYTES};
	/* One page of 1 GiB. */
	*(uint64_t *)fake_at(PML4) = PDPT | 0x01;
	*(uint64_t *)fake_at(PDPT) = 0x81;
	return 0;
}

int fake_zone_teardown(void **state)
{
	struct vsock *vsock = &zone.machine.vsock;

	(void)state;
	machine_quiesce(&zone.machine);
	while (!LIST_EMPTY(&vsock->connections))
		vsock_close(vsock, LIST_FIRST(&vsock->connections));
	byte_queue_clear(&vsock->resets);
	return munmap(zone.machine.memory.base, FAKE_RAM_BYTES);
}

int fake_file(const void *bytes, size_t length)
{
	int fd = memfd_create("fake", 0);

	assert_int_equal(bytes ? write(fd, bytes, length) - length : (size_t)ftruncate(fd, length),
			 0);
	return fd;
}

void *fake_at(uint64_t address)
{
	return zone.machine.memory.base + address;
}

uint64_t fake_place(const void *bytes, size_t length)
{
	uint64_t address = zone.next_free;

	zone.next_free += roundup(length, 16);
	assert_true(zone.next_free <= FAKE_RAM_BYTES);
	if (bytes)
		memcpy(fake_at(address), bytes, length);
	return address;
}

int fake_execute(const void *code, size_t length, struct alcove_exit exit,
		 struct alcove_finish *finish)
{
	memcpy(fake_at(CODE), code, length);
	exit.reason = ALCOVE_EXIT_MMIO;
	exit.cr3 = PML4;
	exit.rip = CODE;
	return machine_serve(&zone.machine, &exit, finish, &zone.error);
}

uint32_t fake_read(uint64_t address)
{
	struct alcove_exit exit = {.address = address, .is_64bit = 1};
	struct alcove_finish finish;

	assert_int_equal(fake_execute("\x8b\x07", 2, exit, &finish), 0);
	return (uint32_t)finish.value;
}

int fake_write(uint64_t address, uint32_t value)
{
	struct alcove_exit exit = {
		.address = address, .is_write = 1, .is_64bit = 1, .gpr = {value}};
	struct alcove_finish finish;

	return fake_execute("\x89\x07", 2, exit, &finish);
}

uint64_t fake_register(enum layout_slot slot, uint32_t offset)
{
	return LAYOUT_VIRTIO_BASE + slot * LAYOUT_DEVICE_BYTES + offset;
}

static void *place_ring(enum layout_slot slot, uint32_t offset)
{
	uint64_t address = fake_place(NULL, 4096);

	fake_write(fake_register(slot, offset), (uint32_t)address);
	return fake_at(address);
}

void fake_queue_open(struct fake_queue *queue, enum layout_slot slot, unsigned int number)
{
	*queue = (struct fake_queue){.slot = slot, .number = number};
	fake_write(LAYOUT_IOAPIC_BASE, 0x10 + 2 * slot);
	fake_write(LAYOUT_IOAPIC_BASE + 0x10, FAKE_VECTOR(slot));
	fake_write(fake_register(slot, VIRTIO_MMIO_QUEUE_SEL), number);
	queue->ring.num = fake_read(fake_register(slot, VIRTIO_MMIO_QUEUE_NUM_MAX));
	fake_write(fake_register(slot, VIRTIO_MMIO_QUEUE_NUM), queue->ring.num);
	queue->ring.desc = place_ring(slot, VIRTIO_MMIO_QUEUE_DESC_LOW);
	queue->ring.avail = place_ring(slot, VIRTIO_MMIO_QUEUE_AVAIL_LOW);
	queue->ring.used = place_ring(slot, VIRTIO_MMIO_QUEUE_USED_LOW);
	assert_int_equal(fake_write(fake_register(slot, VIRTIO_MMIO_QUEUE_READY), 1), 0);
}

void fake_queue_offer(struct fake_queue *queue, const struct vring_desc *parts, size_t count)
{
	struct vring *ring = &queue->ring;

	ring->avail->ring[ring->avail->idx++ % ring->num] = queue->next_descriptor;
	for (size_t i = 0; i < count; i++) {
		struct vring_desc *descriptor = &ring->desc[queue->next_descriptor];

		queue->next_descriptor = (queue->next_descriptor + 1) % ring->num;
		*descriptor = parts[i];
		if (i + 1 < count) {
			descriptor->flags |= VRING_DESC_F_NEXT;
			descriptor->next = queue->next_descriptor;
		}
	}
}

int fake_queue_notify(const struct fake_queue *queue)
{
	return fake_write(fake_register(queue->slot, VIRTIO_MMIO_QUEUE_NOTIFY), queue->number);
}

const struct vring_used_elem *fake_queue_take(struct fake_queue *queue)
{
	if (queue->next_used == queue->ring.used->idx)
		return NULL;
	return &queue->ring.used->ring[queue->next_used++ % queue->ring.num];
}

static void offer_receive_buffer(void)
{
	struct vring_desc buffer = {fake_place(NULL, RECEIVE_BUFFER_BYTES), RECEIVE_BUFFER_BYTES,
				    VRING_DESC_F_WRITE, 0};

	fake_queue_offer(&to_zone, &buffer, 1);
}

void fake_vsock_open(void)
{
	fake_queue_open(&to_zone, SLOT_VSOCK, 0);
	fake_queue_open(&from_zone, SLOT_VSOCK, 1);
	for (unsigned int i = 0; i < to_zone.ring.num; i++)
		offer_receive_buffer();
}

int fake_vsock_send(struct virtio_vsock_hdr header, const void *payload)
{
	header.src_cid = VSOCK_GUEST_CID;
	header.dst_cid = 2;
	header.src_port = header.dst_port + 1000;
	header.type = VIRTIO_VSOCK_TYPE_STREAM;
	struct vring_desc parts[] = {
		{.addr = fake_place(&header, sizeof(header)), .len = sizeof(header)},
		{.addr = fake_place(payload, header.len), .len = header.len},
	};

	fake_queue_offer(&from_zone, parts, payload ? 2 : 1);
	return fake_queue_notify(&from_zone);
}

const struct virtio_vsock_hdr *fake_vsock_receive(void)
{
	const struct vring_used_elem *used = fake_queue_take(&to_zone);

	if (!used)
		return NULL;
	const struct virtio_vsock_hdr *header = fake_at(to_zone.ring.desc[used->id].addr);

	assert_int_equal(used->len, sizeof(*header) + header->len);
	assert_int_equal(header->dst_port, header->src_port + 1000);
	offer_receive_buffer();
	if (!(to_zone.ring.used->flags & VRING_USED_F_NO_NOTIFY))
		assert_int_equal(fake_queue_notify(&to_zone), 0);
	return header;
}
