/* A disk that answers only when the test lets it. The test's own thread is the vCPU. */
#include <errno.h>
#include <linux/virtio_mmio.h>
#include <sched.h>
#include <semaphore.h>

#include "fake_zone.h"

#define MIB_SECTORS 2048

static struct fake_queue queue;
static sem_t reached, released;
static bool is_slow, is_out_of_threads;
static int slow_read_errno;
static char calls[64]; /* a letter for each that was slow */

/* On the vCPU's thread it does not wait, and so shows as a capital. */
static void take_long(char letter)
{
	bool is_vcpu = gettid() == getpid();

	if (!is_slow)
		return;
	calls[strlen(calls)] = (char)(is_vcpu ? letter - 'a' + 'A' : letter);
	if (is_vcpu)
		return;
	sem_post(&reached);
	sem_wait(&released);
}

ssize_t __wrap_preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags);
ssize_t __wrap_pwritev(int fd, const struct iovec *parts, int count, off_t offset);
int __wrap_fdatasync(int fd);
int __wrap_fallocate(int fd, int mode, off_t offset, off_t length);
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
			   struct timespec *left);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
			  void *argument);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
			  void *argument);

/* Only sector 0 is in dom0's cache. */
ssize_t __wrap_preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
	if (!offset)
		return preadv(fd, parts, count, offset);
	if (!(flags & RWF_NOWAIT))
		take_long('r');
	errno = flags & RWF_NOWAIT ? EAGAIN : slow_read_errno;
	return errno ? -1 : preadv(fd, parts, count, offset);
}

ssize_t __wrap_pwritev(int fd, const struct iovec *parts, int count, off_t offset)
{
	take_long('w');
	return pwritev2(fd, parts, count, offset, 0);
}

int __wrap_fdatasync(int fd)
{
	(void)fd;
	take_long('f');
	return 0;
}

int __wrap_fallocate(int fd, int mode, off_t offset, off_t length)
{
	(void)fd, (void)mode, (void)offset, (void)length;
	take_long('d');
	return 0;
}

int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
			   struct timespec *left)
{
	(void)clock, (void)flags, (void)time, (void)left;
	take_long('t');
	return 0;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
			  void *argument)
{
	return is_out_of_threads ? EAGAIN
				 : __real_pthread_create(thread, attributes, run, argument);
}

static int setup(void **state)
{
	fake_zone_setup(state);
	sem_init(&reached, false, 0);
	sem_init(&released, false, 0);
	memset(calls, 0, sizeof(calls));
	is_slow = true;
	is_out_of_threads = false;
	slow_read_errno = 0;
	machine_add_disks(&zone.machine, fake_file(NULL, 4096), &(int){fake_file(NULL, 2 << 20)}, 1,
			  BLOCK_DURABLE, &zone.error);
	fake_queue_open(&queue, SLOT_DISK, 0);
	return 0;
}

static void ring(uint32_t type, uint64_t sector, const void *data, uint32_t length)
{
	struct virtio_blk_outhdr header = {.type = type, .sector = sector};
	struct vring_desc parts[] = {{fake_place(&header, sizeof(header)), sizeof(header), 0, 0},
				     {fake_place(data, length), length,
				      type == VIRTIO_BLK_T_IN ? VRING_DESC_F_WRITE : 0, 0},
				     {fake_place(NULL, 1), 1, VRING_DESC_F_WRITE, 0}};

	fake_queue_offer(&queue, parts, 3);
	assert_int_equal(fake_queue_notify(&queue), 0);
}

/* Lets the slow calls finish, and expects them to have been these. */
static void finish(const char *expected)
{
	for (size_t i = 0; i < sizeof(calls); i++)
		sem_post(&released);
	machine_quiesce(&zone.machine);
	assert_string_equal(calls, expected);
}

TEST(what_is_cached_and_the_first_writes_need_no_thread)
{
	is_slow = false;
	ring(VIRTIO_BLK_T_IN, 0, NULL, 512);
	ring(VIRTIO_BLK_T_OUT, 0, NULL, 4096);
	assert_int_equal(queue.ring.used->idx, 2);
	assert_false(zone.machine.disk.has_thread);
}

TEST(a_slow_disk_holds_no_vcpu_and_keeps_the_order)
{
	struct virtio_blk_discard_write_zeroes range = {.num_sectors = 8};

	ring(VIRTIO_BLK_T_IN, 8, NULL, 512);
	assert_string_not_equal(calls, "R");
	sem_wait(&reached);
	ring(VIRTIO_BLK_T_OUT, 8, NULL, 512);
	ring(VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	ring(VIRTIO_BLK_T_DISCARD, 0, &range, sizeof(range));
	ring(VIRTIO_BLK_T_IN, 0, NULL, 512);
	assert_int_equal(queue.ring.used->idx, 0);
	assert_int_equal(zone.machine.disks.serving, 1);
	finish("rwfd");
	for (uint32_t i = 0; i < 5; i++)
		assert_int_equal(fake_queue_take(&queue)->id, 3 * i);
	assert_int_equal(zone.last_interrupt.vector, FAKE_VECTOR(SLOT_DISK));
	assert_int_equal(zone.machine.disks.serving, 0);
	assert_int_equal(zone.machine.disks.read_bytes, 1024);
}

TEST(flushes_discards_and_later_writes_each_leave_the_vcpu)
{
	struct virtio_blk_discard_write_zeroes range = {.num_sectors = 8};

	ring(VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	finish("f");
	ring(VIRTIO_BLK_T_DISCARD, 0, &range, sizeof(range));
	finish("fd");
	ring(VIRTIO_BLK_T_OUT, 0, NULL, MIB_SECTORS * 512);
	ring(VIRTIO_BLK_T_OUT, 0, NULL, 512);
	finish("fdWw");
}

TEST(a_request_over_its_rate_waits_elsewhere_and_is_charged_once)
{
	zone.machine.disks.operations.per_second = 1;
	ring(VIRTIO_BLK_T_IN, 0, NULL, 512);

	uint64_t work = zone.machine.disks.work_bytes;

	throttle_charge(&zone.machine.disks.operations, 1000);
	ring(VIRTIO_BLK_T_IN, 0, NULL, 512);
	finish("t");
	assert_int_equal(queue.ring.used->idx, 2);
	assert_int_equal(zone.machine.disks.work_bytes, 2 * work);
}

TEST(a_request_that_grows_once_deferred_pays_for_the_rest)
{
	pthread_mutex_t *lock = &zone.machine.disk_lock;

	/* Recursive, so that holding it across the doorbell keeps only the disk's thread out. */
	*lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	pthread_mutex_lock(lock);
	ring(VIRTIO_BLK_T_IN, 8, NULL, 512);

	uint64_t work = zone.machine.disks.work_bytes;

	queue.ring.desc[1] =
		(struct vring_desc){fake_place(NULL, 4096), 4096, queue.ring.desc[1].flags, 2};
	pthread_mutex_unlock(lock);
	finish("r");
	assert_int_equal(zone.machine.disks.work_bytes - work, 4096 - 512);
}

static bool has_thread(void)
{
	pthread_mutex_lock(&zone.machine.disk_lock);
	bool result = zone.machine.disk.has_thread;

	pthread_mutex_unlock(&zone.machine.disk_lock);
	return result;
}

TEST(an_idle_thread_ends_by_itself)
{
	ring(VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	assert_true(has_thread());
	sem_post(&released);
	while (has_thread())
		sched_yield();
	assert_int_equal(queue.ring.used->idx, 1);
}

TEST(a_reset_during_a_request_drops_its_answer)
{
	ring(VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	assert_true(has_thread());
	sem_wait(&reached);
	fake_write(fake_register(SLOT_DISK, VIRTIO_MMIO_STATUS), 0);
	finish("f");
	assert_int_equal(queue.ring.used->idx, 0);
}

TEST(a_failure_in_the_thread_ends_the_zone)
{
	slow_read_errno = EFAULT;
	ring(VIRTIO_BLK_T_IN, 8, NULL, 512);
	finish("r");
	assert_int_equal(zone.disk_failure.code, EFAULT);
}

TEST(with_no_thread_to_be_had_the_vcpu_serves)
{
	is_out_of_threads = true;
	ring(VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	assert_int_equal(queue.ring.used->idx, 1);
	finish("F");
}

static void add_large_disk(void)
{
	machine_add_disks(&zone.machine, fake_file(NULL, 4096), &(int){fake_file(NULL, 16 << 20)},
			  1, BLOCK_DURABLE, &zone.error);
	fake_queue_open(&queue, SLOT_DISK, 0);
}

TEST(reads_that_make_an_overdrawn_zone_grow_wait_for_memory)
{
	add_large_disk();
	zone.shortages = ALCOVE_SHORT_OVERDRAWN;
	zone.growth_bytes = 2 << 20;
	is_slow = false;
	ring(VIRTIO_BLK_T_IN, 1, NULL, 15 << 20);
	while (!zone.machine.shortage.memory_waiters && !queue.ring.used->idx)
		sched_yield();
	assert_int_equal(queue.ring.used->idx, 0);
	zone.shortages = 0;
	machine_quiesce(&zone.machine);
	assert_int_equal(zone.machine.disks.read_bytes, 15 << 20);
}

TEST(an_overdrawn_zone_still_flushes_what_it_holds)
{
	add_large_disk();
	zone.shortages = ALCOVE_SHORT_OVERDRAWN;
	ring(VIRTIO_BLK_T_OUT, 0, NULL, 15 << 20);
	sem_wait(&reached);
	for (size_t i = 0; i < sizeof(calls); i++)
		sem_post(&released);
	machine_quiesce(&zone.machine);
	assert_null(strchr(calls, 't'));
	assert_int_equal(zone.machine.disks.written_bytes, 15 << 20);
}

/* A zone can do this with no vCPU, by reading its ring from its disk. */
TEST(one_doorbell_is_good_for_one_ring_of_requests)
{
	ring(VIRTIO_BLK_T_FLUSH, 0, NULL, 0);
	for (unsigned int i = 0; i < queue.ring.num; i++) {
		sem_wait(&reached);
		*calls = '\0';
		queue.ring.avail->ring[queue.ring.avail->idx % queue.ring.num] = 0;
		queue.ring.avail->idx++;
		sem_post(&released);
	}
	finish("");
	assert_int_equal(queue.ring.used->idx, queue.ring.num);
}

#define DISK_TEST(name) cmocka_unit_test_setup_teardown(name, setup, fake_zone_teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		DISK_TEST(what_is_cached_and_the_first_writes_need_no_thread),
		DISK_TEST(a_slow_disk_holds_no_vcpu_and_keeps_the_order),
		DISK_TEST(flushes_discards_and_later_writes_each_leave_the_vcpu),
		DISK_TEST(a_request_over_its_rate_waits_elsewhere_and_is_charged_once),
		DISK_TEST(a_request_that_grows_once_deferred_pays_for_the_rest),
		DISK_TEST(reads_that_make_an_overdrawn_zone_grow_wait_for_memory),
		DISK_TEST(an_overdrawn_zone_still_flushes_what_it_holds),
		DISK_TEST(one_doorbell_is_good_for_one_ring_of_requests),
		DISK_TEST(an_idle_thread_ends_by_itself),
		DISK_TEST(a_reset_during_a_request_drops_its_answer),
		DISK_TEST(a_failure_in_the_thread_ends_the_zone),
		DISK_TEST(with_no_thread_to_be_had_the_vcpu_serves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
