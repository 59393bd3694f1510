#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_mmio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "fake_zone.h"

#define SECTORS 64
#define ENDS_ZONE (-1)

#define HOST_DISK_BLOCKS 4096 /* of 512 bytes, so its reserve is 256, and a zone's share 16 */

static struct fake_queue queue;
static uint64_t free_blocks = HOST_DISK_BLOCKS;
static unsigned int pauses;
static int disk_after_pause = -1;

int __wrap_fstatfs(int fd, struct statfs *disk);
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
			   struct timespec *left);

int __wrap_fstatfs(int fd, struct statfs *disk)
{
	(void)fd;
	*disk = (struct statfs){
		.f_frsize = 512, .f_blocks = HOST_DISK_BLOCKS, .f_bavail = free_blocks};
	return 0;
}

/* Somebody makes room while the zone waits. */
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
			   struct timespec *left)
{
	(void)clock, (void)flags, (void)time, (void)left;
	assert_int_equal(zone.machine.shortage.disk_waiters, 1);
	pauses++;
	free_blocks = HOST_DISK_BLOCKS;
	if (disk_after_pause >= 0)
		dup2(disk_after_pause, zone.machine.disk.layers.fds[0]);
	return 0;
}

static void open_disk(enum layout_slot slot, enum block_mode mode)
{
	assert_int_equal(machine_add_disks(&zone.machine, fake_file(NULL, SECTORS * 512),
					   &(int){fake_file(NULL, SECTORS * 512)}, 1, mode,
					   &zone.error),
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
	machine_quiesce(&zone.machine);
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
	assert_int_equal(pread(zone.machine.disk.layers.fds[0], stored, 1024, 62 * 512), 1024);
	assert_memory_equal(stored, bytes, 1024);
	assert_int_equal(request(VIRTIO_BLK_T_IN, 62, copy, 1024), 0);
	assert_memory_equal(fake_at(copy), bytes, 1024);
	assert_int_equal(zone.machine.disks.read_bytes, 1024);
	assert_int_equal(zone.machine.disks.written_bytes, 1024);
}

TEST(a_zone_cannot_grow_its_disk)
{
	open_disk(SLOT_DISK, BLOCK_DURABLE);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, SECTORS - 1, 0, 1024), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, UINT64_MAX, 0, 1024), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 1ULL << 55, 0, 512), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, SECTORS, 0, 511), VIRTIO_BLK_S_IOERR);
	assert_int_equal(request(VIRTIO_BLK_T_WRITE_ZEROES, 0, 0, 16), VIRTIO_BLK_S_UNSUPP);
	assert_int_equal(lseek(zone.machine.disk.layers.fds[0], 0, SEEK_END), SECTORS * 512);
}

TEST(the_image_is_read_only_and_a_disposable_disk_is_never_flushed)
{
	open_disk(SLOT_IMAGE, BLOCK_DISPOSABLE);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, 0, 512), VIRTIO_BLK_S_IOERR);
	fake_queue_open(&queue, SLOT_DISK, 0);
	close(zone.machine.disk.layers.fds[0]);
	assert_int_equal(request(VIRTIO_BLK_T_FLUSH, 0, 0, 0), VIRTIO_BLK_S_OK);
}

TEST(memory_that_cannot_be_reached_ends_the_zone)
{
	uint64_t unfilled = 8 << 20;

	open_disk(SLOT_DISK, BLOCK_DURABLE);
	mprotect(fake_at(unfilled), 4096, PROT_NONE);
	assert_int_equal(request(VIRTIO_BLK_T_IN, 0, unfilled, 512), ENDS_ZONE);
	assert_int_equal(zone.error.code, EFAULT);
}

TEST(a_write_waits_until_the_host_has_room_unless_its_disk_is_doomed)
{
	int full = open("/dev/full", O_WRONLY);
	char stored[4] = "";

	open_disk(SLOT_DISK, BLOCK_DURABLE);
	disk_after_pause = dup(zone.machine.disk.layers.fds[0]);
	dup2(full, zone.machine.disk.layers.fds[0]);
	pauses = 0;
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, fake_place((char[512]){"kept"}, 512), 512),
			 0);
	assert_int_equal(pauses, 1);
	assert_int_equal(pread(disk_after_pause, stored, 4, 0), 4);
	assert_memory_equal(stored, "kept", 4);
	disk_after_pause = -1;
	dup2(full, zone.machine.disk.layers.fds[0]);
	zone.machine.disk.is_doomed = true;
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, 0, 512), VIRTIO_BLK_S_IOERR);
	assert_int_equal(pauses, 1);
}

/* Returns whether it had to wait. */
static bool write_with_room(uint64_t blocks, uint64_t sector)
{
	free_blocks = blocks;
	pauses = 0;
	zone.machine.shortage.disk_credit_bytes = 0;
	assert_int_equal(request(VIRTIO_BLK_T_OUT, sector, 0, 4096), VIRTIO_BLK_S_OK);
	return pauses;
}

TEST(a_zone_gets_a_share_of_the_hosts_last_room_and_more_to_end)
{
	open_disk(SLOT_DISK, BLOCK_DURABLE);
	assert_int_equal(ftruncate(zone.machine.disk.layers.fds[0], 0), 0);
	assert_int_equal(ftruncate(zone.machine.disk.layers.fds[0], SECTORS * 512), 0);
	assert_false(write_with_room(200, 0));
	assert_false(write_with_room(200, 8));
	assert_false(write_with_room(0, 0)); /* it needs no new room */
	zone.machine.shortage.is_ending = true;
	assert_false(write_with_room(200, 16));
	zone.machine.shortage.is_ending = false;
	assert_true(write_with_room(200, 24));
	zone.machine.shortage.is_ending = true;
	assert_true(write_with_room(32, 32));
}

static int discard(uint64_t sector, uint32_t count, uint32_t flags)
{
	struct virtio_blk_discard_write_zeroes range = {sector, count, flags};

	return request(VIRTIO_BLK_T_DISCARD, 0, fake_place(&range, sizeof(range)), sizeof(range));
}

TEST(a_discard_gives_the_space_back_to_the_host)
{
	struct stat file;

	open_disk(SLOT_DISK, BLOCK_DURABLE);
	assert_int_equal(request(VIRTIO_BLK_T_OUT, 0, 0, SECTORS * 512), VIRTIO_BLK_S_OK);
	assert_int_equal(discard(8, SECTORS - 7, 0), VIRTIO_BLK_S_IOERR);
	assert_int_equal(discard(UINT64_MAX, 2, 0), VIRTIO_BLK_S_IOERR);
	assert_int_equal(discard(8, 8, 1), VIRTIO_BLK_S_UNSUPP);
	assert_int_equal(discard(8, SECTORS - 8, 0), VIRTIO_BLK_S_OK);
	assert_int_equal(fstat(zone.machine.disk.layers.fds[0], &file), 0);
	assert_int_equal(file.st_blocks, 8);
	assert_int_equal(file.st_size, SECTORS * 512);
	fake_queue_open(&queue, SLOT_IMAGE, 0);
	assert_int_equal(discard(0, 8, 0), VIRTIO_BLK_S_IOERR);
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
		FAKE_TEST(memory_that_cannot_be_reached_ends_the_zone),
		FAKE_TEST(a_write_waits_until_the_host_has_room_unless_its_disk_is_doomed),
		FAKE_TEST(a_zone_gets_a_share_of_the_hosts_last_room_and_more_to_end),
		FAKE_TEST(a_discard_gives_the_space_back_to_the_host),
		FAKE_TEST(a_request_with_no_status_ends_the_zone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
