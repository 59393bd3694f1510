/* The file server's queues, with this process as the VMM and the zone. */
#include <linux/virtio_ring.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "../agent/folder.h"
#include "../vmm/checks.h"
#include "base/fd_passing.h"
#include "base/scope.h"
#include "fake_kernel.h"
#include "protocol/share.h"
#include "share/device.h"

#define RING_SIZE 8
#define ANSWER_BYTES 256

/* Guest-physical addresses. */
enum {
	DESCRIPTORS = 0x1000,
	AVAILABLE = 0x2000,
	USED = 0x3000,
	URGENT_AVAILABLE = 0x4000,
	URGENT_USED = 0x5000,
	REQUEST = 0x6000,
	ANSWER = 0x7000,
	MEMORY_BYTES = 0x8000,
};

static void put(int memory, off_t address, const void *bytes, size_t length)
{
	assert_int_equal(pwrite(memory, bytes, length, address), length);
}

static void offer_request(int memory, uint64_t answer)
{
	struct fuse_in_header header = {
		.len = sizeof(header), .opcode = FUSE_GETATTR, .nodeid = FUSE_ROOT_ID};
	struct vring_desc chain[] = {{REQUEST, sizeof(header), VRING_DESC_F_NEXT, 1},
				     {answer, ANSWER_BYTES, VRING_DESC_F_WRITE, 0}};

	put(memory, REQUEST, &header, sizeof(header));
	put(memory, DESCRIPTORS, chain, sizeof(chain));
	put(memory, AVAILABLE + offsetof(struct vring_avail, idx), &(uint16_t){1},
	    sizeof(uint16_t));
}

/* In a child, since a process has one device. Returns whether it answered and found no fault. */
static bool is_served(uint64_t answer, uint64_t urgent_used)
{
	scoped_fd int memory = memfd_create("zone", 0);
	scoped_fd int tally = memfd_create("tally", 0);
	scoped_fd int bell = eventfd(0, 0);
	scoped_fd int other_bell = eventfd(0, 0);
	int fds[SHARE_MEMORY_FDS] = {memory, tally, bell, bell, other_bell}, status;
	int ends[2] = {-1, -1};
	struct share_message first = {.kind = SHARE_MEMORY, .memory_bytes = MEMORY_BYTES};
	struct share_message second = {
		.kind = SHARE_RINGS,
		.rings = {{DESCRIPTORS, URGENT_AVAILABLE, urgent_used, RING_SIZE},
			  {DESCRIPTORS, AVAILABLE, USED, RING_SIZE}}};
	struct error error;

	assert_false(ftruncate(memory, MEMORY_BYTES) ||
		     ftruncate(tally, sizeof(struct share_tally)) ||
		     socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	offer_request(memory, answer);
	assert_false(fd_passing_send(ends[0], &first, sizeof(first), fds, SHARE_MEMORY_FDS) < 0 ||
		     fd_passing_send(ends[0], &second, sizeof(second), fds, 0) < 0 ||
		     shutdown(ends[0], SHUT_WR));

	pid_t pid = fork();

	if (!pid)
		_exit(device_open(ends[1], fake_settings(folder), &error) ? 2
									  : !!device_serve(&error));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
	close(ends[0]);
	close(ends[1]);

	struct vring_used used;

	assert_int_equal(pread(memory, &used, sizeof(used), USED), sizeof(used));
	assert_int_equal(used.idx, !status);
	return !status;
}

TEST(the_server_writes_nothing_that_could_offer_it_more_requests)
{
	assert_true(is_served(ANSWER, URGENT_USED));
	assert_true(is_served(AVAILABLE - ANSWER_BYTES, URGENT_USED));
	assert_false(is_served(AVAILABLE - ANSWER_BYTES + 4, URGENT_USED));
	assert_false(is_served(URGENT_AVAILABLE - ANSWER_BYTES + 4, URGENT_USED));
	assert_false(is_served(ANSWER, AVAILABLE - 8));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(the_server_writes_nothing_that_could_offer_it_more_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
