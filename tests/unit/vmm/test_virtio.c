/* The IOAPIC, the transport and the rings, through the console's transmit queue. */
#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_mmio.h>

#include "fake_zone.h"

#define REGISTER(name) fake_register(SLOT_CONSOLE, VIRTIO_MMIO_##name)
#define MASKED 0x10000

static struct fake_queue queue;

static void write_ioapic(uint32_t index, uint32_t value)
{
	fake_write(LAYOUT_IOAPIC_BASE, index);
	fake_write(LAYOUT_IOAPIC_BASE + 0x10, value);
}

static uint32_t read_ioapic(uint32_t index)
{
	fake_write(LAYOUT_IOAPIC_BASE, index);
	return fake_read(LAYOUT_IOAPIC_BASE + 0x10);
}

TEST(a_masked_pin_is_delivered_once_when_it_is_unmasked)
{
	assert_int_equal(read_ioapic(0x12), MASKED);
	ioapic_raise(&zone.machine.ioapic, 1);
	write_ioapic(0x13, 5 << 24);
	assert_int_equal(zone.interrupts, 0);
	write_ioapic(0x12, 0x41);
	write_ioapic(0x12, 0x41);
	assert_int_equal(zone.interrupts, 1);
	assert_int_equal(zone.last_interrupt.vcpu, 5);
	assert_int_equal(zone.last_interrupt.vector, 0x41);
}

TEST(a_connected_eventfd_follows_its_pin_and_loses_no_signal_to_the_mask)
{
	ioapic_connect(&zone.machine.ioapic, 1, 77);
	assert_true(zone.last_line.fd == 77 && zone.last_line.vector == 0 && !zone.interrupts);
	write_ioapic(0x13, 5 << 24);
	write_ioapic(0x12, 0x41);
	assert_true(zone.last_line.vcpu == 5 && zone.last_line.vector == 0x41);
	write_ioapic(0x12, MASKED | 0x41);
	assert_int_equal(zone.last_line.vector, 0);
	write_ioapic(0x12, 0x42);
	assert_true(zone.interrupts == 2 && zone.last_interrupt.vector == 0x42);
}

TEST(the_ioapic_has_only_its_own_pins_and_sends_no_nmi)
{
	assert_int_equal(read_ioapic(1) >> 16, IOAPIC_PINS - 1);
	for (uint32_t index = 0x10 + 2 * IOAPIC_PINS; index < 0x100; index++) {
		write_ioapic(index, UINT32_MAX);
		assert_int_equal(read_ioapic(index), 0);
	}
	write_ioapic(0x10, 0x441);
	ioapic_raise(&zone.machine.ioapic, 0);
	assert_int_equal(zone.interrupts, 0);
}

TEST(only_offered_features_are_accepted)
{
	assert_int_equal(fake_read(REGISTER(DEVICE_ID)), VIRTIO_ID_CONSOLE);
	fake_write(REGISTER(DEVICE_FEATURES_SEL), 1);
	assert_int_equal(fake_read(REGISTER(DEVICE_FEATURES)), 1 << (VIRTIO_F_VERSION_1 - 32));
	fake_write(REGISTER(DRIVER_FEATURES), 1 << VIRTIO_RING_F_INDIRECT_DESC);
	fake_write(REGISTER(STATUS), VIRTIO_CONFIG_S_FEATURES_OK);
	assert_int_equal(fake_read(REGISTER(STATUS)), 0);
	fake_write(REGISTER(STATUS), 0);
	fake_write(REGISTER(STATUS), VIRTIO_CONFIG_S_FEATURES_OK);
	assert_int_equal(fake_read(REGISTER(STATUS)), VIRTIO_CONFIG_S_FEATURES_OK);
}

TEST(queues_and_settings_that_do_not_exist_are_harmless)
{
	fake_write(REGISTER(QUEUE_SEL), UINT32_MAX);
	assert_int_equal(fake_write(REGISTER(QUEUE_READY), 1), 0);
	assert_int_equal(fake_read(REGISTER(QUEUE_READY)), 0);
	assert_int_equal(fake_write(REGISTER(QUEUE_NOTIFY), VIRTIO_MAX_QUEUES), 0);
	assert_int_equal(fake_write(REGISTER(QUEUE_NOTIFY), 1), 0);
	assert_int_equal(fake_read(fake_register(SLOT_VSOCK, VIRTIO_MMIO_CONFIG)), VSOCK_GUEST_CID);
	zone.machine.vsock.config.guest_cid = UINT64_MAX;
	assert_int_equal(fake_read(fake_register(SLOT_VSOCK, VIRTIO_MMIO_CONFIG + 6)), 0);
}

static void assert_not_enabled(uint32_t size, uint32_t used, const char *why)
{
	fake_write(REGISTER(QUEUE_SEL), 1);
	fake_write(REGISTER(QUEUE_NUM), size);
	fake_write(REGISTER(QUEUE_USED_LOW), used);
	assert_int_equal(fake_write(REGISTER(QUEUE_READY), 1), -1);
	assert_contains(zone.error.message, why);
}

TEST(a_malformed_queue_is_not_enabled)
{
	assert_not_enabled(0, 0, "size");
	assert_not_enabled(3, 0, "size");
	assert_not_enabled(1024, 0, "size");
	assert_not_enabled(8, 2, "misaligned");
	assert_not_enabled(8, FAKE_RAM_BYTES - 64, "outside RAM");
}

static void send_byte(void)
{
	fake_queue_offer(&queue, &(struct vring_desc){.len = 1}, 1);
	assert_int_equal(fake_queue_notify(&queue), 0);
	assert_non_null(fake_queue_take(&queue));
}

TEST(a_live_queue_cannot_be_moved_and_its_indexes_wrap)
{
	fake_queue_open(&queue, SLOT_CONSOLE, 1);
	fake_write(REGISTER(QUEUE_USED_HIGH), 1);
	fake_write(REGISTER(QUEUE_NUM), 0);
	for (int i = 0; i < 70000; i++)
		send_byte();
}

TEST(interrupts_come_only_when_wanted)
{
	fake_queue_open(&queue, SLOT_CONSOLE, 1);
	send_byte();
	assert_int_equal(zone.interrupts, 1);
	assert_int_equal(zone.last_interrupt.vector, FAKE_VECTOR(SLOT_CONSOLE));
	assert_int_equal(fake_read(REGISTER(INTERRUPT_STATUS)), VIRTIO_MMIO_INT_VRING);
	queue.ring.avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
	send_byte();
	assert_int_equal(zone.interrupts, 1);
	queue.ring.avail->flags = 0;
	send_byte();
	assert_int_equal(zone.interrupts, 2);
}

static void assert_refused(const struct vring_desc *parts, size_t count, const char *why)
{
	fake_write(REGISTER(STATUS), 0);
	fake_queue_open(&queue, SLOT_CONSOLE, 1);
	fake_queue_offer(&queue, parts, count);
	assert_int_equal(fake_queue_notify(&queue), -1);
	assert_contains(zone.error.message, why);
}

TEST(a_malformed_chain_ends_the_zone)
{
	assert_refused(&(struct vring_desc){0, 1, VRING_DESC_F_NEXT, 0}, 1, "loop");
	assert_refused(&(struct vring_desc){0, 1, VRING_DESC_F_NEXT, 8}, 1, "does not have");
	assert_refused(&(struct vring_desc){FAKE_RAM_BYTES - 1, 2, 0, 0}, 1, "outside RAM");
	assert_refused(&(struct vring_desc){UINT64_MAX, 2, 0, 0}, 1, "outside RAM");
	assert_refused(&(struct vring_desc){0, 16, VRING_DESC_F_INDIRECT, 0}, 1, "indirect");
	assert_refused((struct vring_desc[]){{0, 1, VRING_DESC_F_WRITE, 0}, {0, 1, 0, 0}}, 2,
		       "after a writable");
	assert_refused(&(struct vring_desc){0, 1 << 20, 0, 0}, 1, "too long");
	queue.ring.avail->idx += 9;
	assert_int_equal(fake_queue_notify(&queue), -1);
	assert_contains(zone.error.message, "more buffers than it holds");
}

TEST(reported_pages_are_discarded_with_their_neighbours)
{
	struct vring_desc blocks[] = {{10 << 20, 2 << 20, VRING_DESC_F_WRITE, 0},
				      {2 << 20, 2 << 20, VRING_DESC_F_WRITE, 0},
				      {6 << 20, 4 << 20, VRING_DESC_F_WRITE, 0}};

	fake_queue_open(&queue, SLOT_BALLOON, 2);
	fake_queue_offer(&queue, blocks, 3);
	assert_int_equal(fake_queue_notify(&queue), 0);
	assert_non_null(fake_queue_take(&queue));
	assert_int_equal(zone.discards, 2);
	assert_int_equal(zone.last_discard.address, 6 << 20);
	assert_int_equal(zone.last_discard.bytes, 6 << 20);
	assert_true(zone.machine.balloon.has_caught_up);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(a_masked_pin_is_delivered_once_when_it_is_unmasked),
		FAKE_TEST(a_connected_eventfd_follows_its_pin_and_loses_no_signal_to_the_mask),
		FAKE_TEST(the_ioapic_has_only_its_own_pins_and_sends_no_nmi),
		FAKE_TEST(only_offered_features_are_accepted),
		FAKE_TEST(queues_and_settings_that_do_not_exist_are_harmless),
		FAKE_TEST(a_malformed_queue_is_not_enabled),
		FAKE_TEST(a_live_queue_cannot_be_moved_and_its_indexes_wrap),
		FAKE_TEST(interrupts_come_only_when_wanted),
		FAKE_TEST(a_malformed_chain_ends_the_zone),
		FAKE_TEST(reported_pages_are_discarded_with_their_neighbours),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
