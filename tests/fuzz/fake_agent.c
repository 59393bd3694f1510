#include "fake_agent.h"

#include <ctype.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/watch.h"
#include "fake_zone.h"
#include "fuzz.h"
#include "protocol/stream.h"
#include "vmm/session/control.h"
#include "vmm/session/issuer.h"
#include "vmm/session/orders.h"

#define MAX_REQUESTS 16
#define IDENTITY "\x60spiffe://a.test"

static struct sent_request {
	int answer, stream;
	uint32_t process; /* to which the stream belongs, or 0 */
} requests[MAX_REQUESTS];
static size_t request_count;

static struct sockaddr_un address;
static socklen_t address_length;
static int identity_link;

static void serve_events(void)
{
	struct watch_batch batch;

	do {
		watch_wait(&batch, 0);
		watch_dispatch(&batch);
	} while (batch.count > 0);
}

/* At a name that the kernel chooses, and that leaves no file behind. */
static int open_listener(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

	address.sun_family = AF_UNIX;
	address_length = sizeof(address);
	REQUIRE(!bind(fd, (struct sockaddr *)&address, sizeof(address.sun_family)));
	REQUIRE(!getsockname(fd, (struct sockaddr *)&address, &address_length));
	REQUIRE(!listen(fd, MAX_REQUESTS) && !watch_setup());
	return fd;
}

void fake_agent_open(struct session *session)
{
	static int listener;
	int launch[2], link[2];

	session->listener = listener = listener ?: open_listener();
	session->exit_fd = fake_file(NULL, 0);
	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, launch));
	session->launch_answer = launch[1];
	requests[0] = (struct sent_request){launch[0], -1};
	request_count = 1;
	REQUIRE(!vmm_identity_pair(link, &zone.error));
	identity_link = link[0];
	REQUIRE(write(identity_link, IDENTITY, sizeof(IDENTITY)) > 0);

	scoped_spec struct spec first = {0};

	REQUIRE(!issuer_open(session, link[1], &first, &zone.error));
	orders_send_first(session, ALCOVE_ORDER_IDENTITY, first.bytes, first.length);
	control_open(session);
}

void fake_agent_request(struct session *session, struct vmm_request request)
{
	uint32_t last_process = session->last_process;
	int stream[2];

	if (request_count == MAX_REQUESTS)
		return;

	struct sent_request *sent = &requests[request_count++];
	scoped_fd int spec = fake_file("\1true", sizeof("\1true"));

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, stream));
	*sent = (struct sent_request){socket(AF_UNIX, SOCK_SEQPACKET, 0), stream[0]};
	REQUIRE(!connect(sent->answer, (struct sockaddr *)&address, address_length));
	request.version = VMM_PROTOCOL_VERSION;

	bool has_stream = request.verb == VMM_EXEC || request.verb == VMM_ATTACH;
	int fds[] = {stream[1], spec};

	REQUIRE(fd_passing_send(sent->answer, &request, sizeof(request), fds + !has_stream,
				1 + has_stream) >= 0);
	close(stream[1]);
	serve_events();
	if (request.verb == VMM_ATTACH)
		sent->process = ALCOVE_MAIN_PROCESS;
	if (session->last_process != last_process)
		sent->process = session->last_process;
}

void fake_agent_answer(struct session *session)
{
	static struct alcove_question question;
	struct error error;

	if (vmm_receive_question(identity_link, &question, &error) && error.code != EINVAL)
		return;
	/* One at a time, or a zone could keep the agent busy. */
	REQUIRE(recv(identity_link, &question, sizeof(question), MSG_DONTWAIT) < 0);
	REQUIRE(write(identity_link, IDENTITY, sizeof(IDENTITY)) > 0);
	serve_events();
	REQUIRE(!session->question.length);
}

static void check_text(const char text[VMM_TEXT_BYTES])
{
	REQUIRE(memchr(text, '\0', VMM_TEXT_BYTES));
	for (; *text; text++)
		REQUIRE(isprint((unsigned char)*text));
}

static void check_exit(struct vmm_exit exit)
{
	check_text(exit.text);
	REQUIRE(vmm_exit_validate(&exit));
}

static void check_stream(const struct sent_request *request)
{
	static struct stream_frame frame;
	struct vmm_exit exit;

	for (;;) {
		REQUIRE(stream_receive(request->stream, &frame) == 1);
		if (frame.header.type == STREAM_EXIT)
			break;
		REQUIRE(frame.header.type == STREAM_STDOUT || frame.header.type == STREAM_STDERR);
		for (size_t i = 0; i < frame.header.length; i++)
			REQUIRE((uint8_t)frame.payload[i] ==
				ALCOVE_INIT_STREAM_PORT(request->process, frame.header.type));
	}
	REQUIRE(frame.header.length == sizeof(exit));
	memcpy(&exit, frame.payload, sizeof(exit));
	check_exit(exit);
	REQUIRE(stream_receive(request->stream, &frame) == 0);
}

static void check_answer(const struct sent_request *request)
{
	struct vmm_reply reply;
	struct error error;

	if (!vmm_receive(request->answer, 0, &reply, &error))
		return;
	REQUIRE(error.code != EPROTO);
	/* The launch is answered however the run ends. */
	REQUIRE(request > requests || error.code == ECANCELED);
	for (const char *at = error.message; *at; at++)
		REQUIRE(isprint((unsigned char)*at));
}

struct vmm_exit fake_agent_close(struct session *session)
{
	struct vmm_exit record;

	REQUIRE(pread(session->exit_fd, &record, sizeof(record), 0) == sizeof(record));
	check_exit(record);
	control_answer_usage(session);
	for (struct sent_request *request = requests; request < requests + request_count;
	     request++) {
		if (request->process)
			check_stream(request);
		check_answer(request);
		scope_close(&request->stream);
		close(request->answer);
	}
	watch_close(&session->issuer);
	serve_events();
	REQUIRE(!session->request_count);
	watch_clear(session->listener);
	close(identity_link);
	close(session->exit_fd);
	return record;
}
