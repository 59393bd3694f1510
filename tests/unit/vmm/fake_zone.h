/* A machine on ordinary memory, and the drivers' side of its devices. */
#ifndef ALCOVE_TESTS_FAKE_ZONE_H
#define ALCOVE_TESTS_FAKE_ZONE_H

#include <alcove/driver.h>
#include <linux/virtio_ring.h>

#include "checks.h"
#include "vmm/machine.h"

#define FAKE_RAM_BYTES (64U << 20)
#define FAKE_VECTOR(slot) (0x30 + (slot))
#define FAKE_TEST(name) cmocka_unit_test_setup_teardown(name, fake_zone_setup, fake_zone_teardown)

struct fake_zone {
	struct machine machine;
	struct error error;
	struct error disk_failure; /* from a disk's thread */
	uint64_t next_free;
	unsigned int interrupts;
	struct alcove_vcpu_interrupt last_interrupt;
	struct alcove_line last_line;
	unsigned int recalls;
	unsigned int discards;
	struct alcove_memory_range last_discard;
	bool is_pool_dry, is_dozing, has_shed;
	uint64_t shortages, resident_bytes;
	uint64_t growth_bytes; /* from one ZONE_INFO to the next */
};

struct fake_queue {
	enum layout_slot slot;
	unsigned int number;
	struct vring ring;
	uint16_t next_descriptor;
	uint16_t next_used;
};

extern struct fake_zone zone;

int fake_zone_setup(void **state);
int fake_zone_teardown(void **state);

/* A memory file. */
int fake_file(const void *bytes, size_t length);

/* Returns the guest-physical address of a copy of the bytes, or of zeros if they are NULL. */
uint64_t fake_place(const void *bytes, size_t length);
void *fake_at(uint64_t address);

/* Real instructions, fetched through real page tables. The write returns machine_serve()'s result.
 */
uint32_t fake_read(uint64_t address);
int fake_write(uint64_t address, uint32_t value);
int fake_execute(const void *code, size_t length, struct alcove_exit exit,
		 struct alcove_finish *finish);

uint64_t fake_register(enum layout_slot slot, uint32_t offset);

/* Also routes the slot's interrupt to vCPU 0. */
void fake_queue_open(struct fake_queue *queue, enum layout_slot slot, unsigned int number);

/* Chains the descriptors and makes them available. */
void fake_queue_offer(struct fake_queue *queue, const struct vring_desc *parts, size_t count);
int fake_queue_notify(const struct fake_queue *queue);

/* The next used element, or NULL. */
const struct vring_used_elem *fake_queue_take(struct fake_queue *queue);

/* The zone's side of vsock. Its own port is always the VMM's plus 1000. */
void fake_vsock_open(void);
int fake_vsock_send(struct virtio_vsock_hdr header, const void *payload);

/* Returns the next packet, which is followed by its payload, or NULL. */
const struct virtio_vsock_hdr *fake_vsock_receive(void);

#endif
