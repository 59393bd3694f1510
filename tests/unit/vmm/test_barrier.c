/* The barrier, between real devices and a file server that the test plays. */
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/watch.h"
#include "fake_zone.h"

#define PORT 7
#define BARRIER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static struct fs tree;
static struct share_tally tally;
static struct vsock_connection connection;
static int server[2], control[2], host_event;

static void tell_vmm(enum share_message_kind kind, int fd)
{
	struct watch_batch batch;

	fd_passing_send(server[1], &(struct share_message){.kind = kind},
			sizeof(struct share_message), &fd, fd >= 0);
	watch_wait(&batch, 0);
	watch_dispatch(&batch);
}

/* The kind of the VMM's next message, or 0. */
static uint32_t hear_vmm(void)
{
	struct share_message message = {0};

	(void)recv(server[1], &message, sizeof(message), MSG_DONTWAIT);
	return message.kind;
}

static void send_to_zone(const char *letter)
{
	vsock_send(&connection, letter, 1);
	assert_int_equal(vsock_flush(&zone.machine.vsock, &zone.error), 0);
}

static void assert_zone_hears(const char *letters)
{
	for (const struct virtio_vsock_hdr *header; (header = fake_vsock_receive()); letters++)
		assert_int_equal(*(const char *)(header + 1), *letters);
	assert_int_equal(*letters, '\0');
}

static void mount_tree(void)
{
	struct fs_link link = {server[0], control[0], control[0], control[0], .tally = &tally};
	struct fake_queue queues[SHARE_QUEUES];

	fs_init(&tree, "test");
	machine_plug(&zone.machine, SLOT_HOST_FS, &tree.device, &zone.machine.lock);
	barrier_raise(&zone.machine.barrier, &tree, &zone.machine.vsock.device,
		      &zone.machine.net.device);
	assert_int_equal(fs_connect(&tree, &link, &zone.error), 0);
	for (unsigned int i = 0; i < SHARE_QUEUES; i++)
		fake_queue_open(&queues[i], SLOT_HOST_FS, i);
	assert_int_equal(fake_queue_notify(&queues[1]), 0);
	assert_int_equal(hear_vmm(), SHARE_MEMORY);
	assert_int_equal(hear_vmm(), SHARE_RINGS);
}

static int set_up(void **state)
{
	static const struct vsock_handler handler;
	scoped_fd int events = epoll_create1(0);

	tally.servers[0].is_unsettled = false;
	host_event = eventfd(0, 0);
	if (fake_zone_setup(state) || watch_setup() ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET, 0, server) ||
	    socketpair(AF_UNIX, SOCK_STREAM, 0, control) ||
	    epoll_ctl(events, EPOLL_CTL_ADD, host_event, &(struct epoll_event){.events = EPOLLIN}))
		return -1;
	fake_vsock_open();
	vsock_await(&zone.machine.vsock, &connection, PORT, &handler, NULL);
	fake_vsock_send((struct virtio_vsock_hdr){.dst_port = PORT,
						  .op = VIRTIO_VSOCK_OP_REQUEST,
						  .buf_alloc = 100},
			NULL);
	assert_non_null(fake_vsock_receive());
	mount_tree();
	tell_vmm(SHARE_WATCHING, events);
	return 0;
}

static int tear_down(void **state)
{
	watch_close(&server[0]);
	watch_close(&control[0]);
	return fake_zone_teardown(state);
}

TEST(with_nothing_pending_the_server_is_not_asked)
{
	send_to_zone("a");
	assert_zone_hears("a");
	assert_int_equal(hear_vmm(), 0);
}

TEST(an_event_that_the_server_has_not_even_read_holds_input_back)
{
	eventfd_write(host_event, 1);
	send_to_zone("a");
	assert_zone_hears("");
	assert_int_equal(hear_vmm(), SHARE_SETTLE);
	tell_vmm(SHARE_SETTLE, -1);
	assert_zone_hears("a");
	assert_int_equal(hear_vmm(), 0);
}

TEST(under_a_host_that_never_rests_each_round_lets_through_what_came_before_it)
{
	tally.servers[0].is_unsettled = true;
	send_to_zone("a");
	send_to_zone("b");
	tell_vmm(SHARE_SETTLE, -1);
	send_to_zone("c");
	assert_zone_hears("a");
	tell_vmm(SHARE_SETTLE, -1);
	assert_zone_hears("b");
	send_to_zone("d");
	tally.servers[0].is_unsettled = false;
	tell_vmm(SHARE_SETTLE, -1);
	assert_zone_hears("cd");
}

TEST(an_ending_does_not_wait)
{
	tally.servers[0].is_unsettled = true;
	send_to_zone("a");
	barrier_lift(&zone.machine.barrier);
	assert_zone_hears("a");
	send_to_zone("b");
	tell_vmm(SHARE_SETTLE, -1);
	assert_zone_hears("b");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BARRIER_TEST(with_nothing_pending_the_server_is_not_asked),
		BARRIER_TEST(an_event_that_the_server_has_not_even_read_holds_input_back),
		BARRIER_TEST(
			under_a_host_that_never_rests_each_round_lets_through_what_came_before_it),
		BARRIER_TEST(an_ending_does_not_wait),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
