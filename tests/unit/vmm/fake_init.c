#include "fake_init.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/spawn.h"
#include "vmm/session/control.h"
#include "vmm/session/reports.h"

struct session session;
static struct vcpus vcpus;
struct vmm_exit record;
struct vmm_reply reply;
struct stream_frame frame;
static char folder_path[32];
int folder;
int launch_answer;
jmp_buf exited;
atomic_int syncs;

int __wrap_fdatasync(int fd);

int __wrap_fdatasync(int fd)
{
	(void)fd;
	syncs++;
	return 0;
}

_Noreturn void __wrap__exit(int status);

void __wrap__exit(int status)
{
	assert_int_equal(status, 0);
	longjmp(exited, 1);
}

int setup(void **state)
{
	int answer[2];

	fake_zone_setup(state);
	fake_vsock_open();
	memcpy(folder_path, "/tmp/alcove-XXXXXX", sizeof("/tmp/alcove-XXXXXX"));
	folder = open(mkdtemp(folder_path), O_DIRECTORY);
	socketpair(AF_UNIX, SOCK_SEQPACKET, 0, answer);
	launch_answer = answer[0];
	vcpus = (struct vcpus){.machine = &zone.machine, .count = 2};
	session = (struct session){
		.machine = &zone.machine,
		.vcpus = &vcpus,
		.exit_fd = openat(folder, VMM_EXIT_NAME, O_CREAT | O_WRONLY, 0600),
		.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0),
		.launch_answer = answer[1],
	};
	struct sockaddr_un address = spawn_socket_address(folder, VMM_SOCKET_NAME);

	assert_int_equal(bind(session.listener, (struct sockaddr *)&address, sizeof(address)), 0);
	listen(session.listener, 8);
	control_open(&session);
	reports_open(&session);
	return !process_start(&session, ALCOVE_ORDER_CREATE, fake_file("\1true", 6), &zone.error);
}

int teardown(void **state)
{
	if (!setjmp(exited))
		ending_fail(&session, &(struct error){0});
	byte_queue_clear(&session.reports);
	byte_queue_clear(&session.held_orders);
	watch_close(&session.listener);
	if (session.is_nudged)
		watch_close(&session.nudge);
	file_remove_directory(AT_FDCWD, folder_path, &zone.error);
	return fake_zone_teardown(state);
}

void run_main_loop(void)
{
	struct watch_batch batch;

	do {
		watch_wait(&batch, 0);
		watch_dispatch(&batch);
		loop_tick(&session);
	} while (batch.count > 0);
}

void send_packet(uint32_t port, uint16_t operation, const void *bytes, uint32_t length)
{
	struct virtio_vsock_hdr header = {
		.dst_port = port, .op = operation, .len = length, .buf_alloc = 1 << 18};

	if (fake_vsock_send(header, bytes) < 0)
		ending_fail(&session, &zone.error);
}

void connect_port(uint32_t port)
{
	send_packet(port, VIRTIO_VSOCK_OP_REQUEST, NULL, 0);
	assert_int_equal(fake_vsock_receive()->op, VIRTIO_VSOCK_OP_RESPONSE);
}

void report(uint32_t type, uint32_t process, const void *payload, uint32_t length)
{
	struct alcove_init_header header = {type, process, length};

	send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, &header, sizeof(header));
	send_packet(ALCOVE_INIT_CONTROL_PORT, VIRTIO_VSOCK_OP_RW, payload, length);
}

void report_ending(uint32_t process, uint32_t code, uint32_t flags)
{
	report(ALCOVE_REPORT_ENDED, process, &(struct alcove_ending){code, flags},
	       sizeof(struct alcove_ending));
}

const char *assert_order(const void *bytes, uint32_t type, uint32_t process)
{
	struct alcove_init_header header;

	memcpy(&header, bytes, sizeof(header));
	assert_int_equal(header.type, type);
	assert_int_equal(header.process, process);
	return (const char *)bytes + sizeof(header) + header.length;
}

void boot(void)
{
	connect_port(ALCOVE_INIT_CONTROL_PORT);
	report(ALCOVE_REPORT_READY, 0, &(uint32_t){ALCOVE_INIT_VERSION}, 4);
	assert_order(assert_order(fake_vsock_receive() + 1, ALCOVE_ORDER_WAKE, 0),
		     ALCOVE_ORDER_CREATE, MAIN);
	connect_port(STDOUT_PORT);
	report(ALCOVE_REPORT_STARTED, MAIN, NULL, 0);
	assert_int_equal(vmm_receive(launch_answer, 0, &reply, &zone.error), 0);
}

int ask(struct vmm_request request, int stream, const struct spec *spec)
{
	int answer = vmm_send(folder, &request, stream, spec, &zone.error);

	run_main_loop();
	return vmm_receive(answer, 0, &reply, &zone.error);
}

int open_client(enum vmm_verb verb, uint32_t flags)
{
	struct spec spec = {.bytes = "\1ls", .length = 4};
	int pair[2];

	skip_unless_root("enlarge a socket's buffer");
	assert_int_equal(vmm_stream_pair(pair, &zone.error), 0);
	assert_int_equal(ask((struct vmm_request){.verb = verb, .flags = flags}, pair[0], &spec),
			 0);
	close(pair[0]);
	return pair[1];
}

size_t read_to_exit(int client)
{
	size_t total = 0;

	while (stream_receive(client, &frame) == 1 && frame.header.type == STREAM_STDOUT)
		total += frame.header.length;
	assert_int_equal(frame.header.type, STREAM_EXIT);
	memcpy(&record, frame.payload, sizeof(record));
	assert_int_equal(stream_receive(client, &frame), 0);
	return total;
}
