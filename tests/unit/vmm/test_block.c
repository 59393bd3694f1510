#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_mmio.h>
#include <sys/mman.h>

#include "fake_zone.h"

#define SECTORS 64
#define ENDS_ZONE (-1)

static struct fake_queue queue;

static void open_disk(enum layout_slot slot, enum block_mode mode)
{
	assert_int_equal(machine_add_disks(&zone.machine, fake_file(NULL, SECTORS * 512),
					   fake_file(NULL, SECTORS * 512), mode, &zone.error),
			 0);
	fake_queue_open(&queue, slot, 0);
}

/* The header and the data each come in two pieces, which the standard allows. */
static int request(uint32_t type, uint64_t sector, uint64_t data, uint32_t length)
{
	struct virtio_blk_outhdr header = {.type = type, .sector = sector};
	uint16_t flags = type == VIRTIO_BLK_T_IN ? VRING_DESC_F_WRITE : 0;
	uint64_t start = fake_place(&header, sizeof(header));
	uint64_t status = fake_place("?", 1);
	struct vring_desc parts[] = {{start, 3, 0, 0},
				     {start + 3, sizeof(header) - 3, 0, 0},
				     {data, length / 3, flags, 0},
				     {data + length / 3, length - length / 3, flags, 0},
				     {status, 1, VRING_DESC_F_WRITE, 0}};

	fake_queue_offer(&queue, parts, 5);
	if (fake_queue_notify(&queue) < 0)
		return ENDS_ZONE;
	uint8_t result = *(uint8_t *)fake_at(status);

	assert_int_equal(fake_queue_take(&queue)->len, flags && !result ? length + 1 : 1);
	return result;
}

TEST(what_is_written_is_stored_and_read_back)
{
	char bytes[1024];
	char stored[sizeof(bytes)];
	uint64_t copy = fake_place(NULL, sizeof(bytes));

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char)(i % 251);
	open_disk(SLOT_DISK, BLOCK_DURABLE);
	assert_int_equal(fake_read(fake_register(SLOT_DISK, VIRTIO_MMIO_CONFIG)),
			 BLOCK_CLAIMED_BYTES / 512);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 62, fake_place(bytes, 1024), 1024), 0);
	assert_int_equal(request(VIRTIO_BLK_T_FLUSH, 0, 0, 0), 0);
	assert_int_equal(pread(zone.machine.disk.fd, stored, 1024, 62 * 512), 1024);
	assert_memory_equal(stored, bytes, 1024);
	assert_int_equal(request(VIRTIO_BLK_T_IN, 62, copy, 1024), 0);
	assert_memory_equal(fake_at(copy), bytes, 1024);
	assert_int_equal(zone.machine.disk.read_bytes, 1024);
	assert_int_equal(zone.machine.disk.written_bytes, 1024);
}

TEST(a_zone_cannot_grow_its_disk)
{
	open_disk(SLOT_DISK, BLOCK_DURABLE);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, SECTORS - 1, 0, 1024), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, UINT64_MAX, 0, 1024), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 1ULL << 55, 0, 512), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, SECTORS, 0, 511), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_DISCARD, 0, 0, 16), VIRTIO_BLK_S_UNSUPP);
	assert_int_equal(lseek(zone.machine.disk.fd, 0, SEEK_END), SECTORS * 512);
}

TEST(the_image_is_read_only_and_a_disposable_disk_is_never_flushed)
{
	open_disk(SLOT_IMAGE, BLOCK_DISPOSABLE);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, 0, 512), VIRTIO_BLK_S_IOERR);
	fake_queue_open(&queue, SLOT_DISK, 0);
	close(zone.machine.disk.fd);
	assert_int_equal(request(VIRTIO_BLK_T_FLUSH, 0, 0, 0), VIRTIO_BLK_S_OK);
}

TEST(a_full_host_disk_and_a_dry_pool_end_the_zone_with_their_own_codes)
{
	uint64_t unfilled = 8 << 20;

	open_disk(SLOT_DISK, BLOCK_DURABLE);
	mprotect(fake_at(unfilled), 4096, PROT_NONE);
	assert_int_equal(request(VIRTIO_BLK_T_IN, 0, unfilled, 512), ENDS_ZONE);
	assert_int_equal(zone.error.code, EFAULT);
	zone.machine.disk.fd = open("/dev/full", O_WRONLY);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, 0, 512), ENDS_ZONE);
	assert_int_equal(zone.error.code, ENOSPC);
}

TEST(a_request_with_no_status_ends_the_zone)
{
	open_disk(SLOT_DISK, BLOCK_DURABLE);
	fake_queue_offer(&queue, &(struct vring_desc){.len = 16}, 1);
	assert_int_equal(fake_queue_notify(&queue), -1);
	assert_int_equal(zone.error.code, EPROTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_TEST(what_is_written_is_stored_and_read_back),
		FAKE_TEST(a_zone_cannot_grow_its_disk),
		FAKE_TEST(the_image_is_read_only_and_a_disposable_disk_is_never_flushed),
		FAKE_TEST(a_full_host_disk_and_a_dry_pool_end_the_zone_with_their_own_codes),
		FAKE_TEST(a_request_with_no_status_ends_the_zone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
