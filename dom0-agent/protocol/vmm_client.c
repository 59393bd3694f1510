/* Requests to a running VMM, and the checks on all that comes back from one. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/spawn.h"
#include "protocol/vmm.h"
#include "protocol/vmm_start.h"

/* Room for all the output that can be on its way when a process dies (vmm/session/client.h). */
#define STREAM_BUFFER_BYTES (4 << 20)
#define MAX_ERRNO 4095

static const char *const reason_names[] = {
	[VMM_REASON_EXITED] = "exited",
	[VMM_REASON_SIGNAL] = "signal",
	[VMM_REASON_OOM] = "oom",
	[VMM_REASON_TIMEOUT] = "timeout",
	[VMM_REASON_PANIC] = "panic",
	[VMM_REASON_BOOT_FAILED] = "boot-failed",
	[VMM_REASON_DISK_FULL] = "disk-full",
	[VMM_REASON_HOST_MEMORY] = "host-memory",
	[VMM_REASON_DESTROYED] = "destroyed",
	[VMM_REASON_SUSPENDED] = "suspended",
};

const char *vmm_reason_name(enum vmm_reason reason)
{
	return (size_t)reason < ARRAY_LENGTH(reason_names) ? reason_names[reason] : NULL;
}

static void make_printable(char text[VMM_TEXT_BYTES])
{
	text[VMM_TEXT_BYTES - 1] = '\0';
	for (; *text; text++)
		if (*text < ' ' || *text > '~')
			*text = '?';
}

bool vmm_exit_validate(struct vmm_exit *exit)
{
	make_printable(exit->text);
	return exit->version == VMM_PROTOCOL_VERSION && vmm_reason_name(exit->reason) &&
	       exit->code <= UINT8_MAX;
}

static bool take_exit(const void *bytes, ssize_t length, struct vmm_exit *exit)
{
	return message_take(exit, sizeof(*exit), VMM_EXIT_FIRST_BYTES, bytes, length) &&
	       vmm_exit_validate(exit);
}

bool vmm_exit_from_frame(const struct stream_frame *frame, struct vmm_exit *exit)
{
	return frame->header.type == STREAM_EXIT &&
	       take_exit(frame->payload, frame->header.length, exit);
}

bool vmm_read_exit(int folder_fd, struct vmm_exit *exit)
{
	scoped_fd int fd = openat(folder_fd, VMM_EXIT_NAME, O_RDONLY | O_CLOEXEC);

	return fd >= 0 && take_exit(exit, read(fd, exit, sizeof(*exit)), exit);
}

static int fail_to_reach(struct error *error)
{
	if (errno == ENOENT || errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE)
		return error_set(error, ESRCH, "the zone is not running");
	return error_from_errno(error, "cannot reach the zone's VMM");
}

static int connect_to(int folder_fd, struct error *error)
{
	struct sockaddr_un address = spawn_socket_address(folder_fd, VMM_SOCKET_NAME);
	scoped_fd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return fail_to_reach(error);
	return take_fd(&fd);
}

int vmm_open_process(int folder_fd, pid_t *pid, struct error *error)
{
	scoped_fd int fd = connect_to(folder_fd, error);
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (fd < 0)
		return -1;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
		return fail_to_reach(error);
	scoped_fd int pidfd = pidfd_open(peer.pid, 0);

	if (pidfd < 0)
		return error_from_errno(error, "cannot find the zone's VMM");
	/* If it still listens, its pid cannot have gone to another process. */
	scoped_fd int again = connect_to(folder_fd, error);

	*pid = peer.pid;
	return again < 0 ? -1 : take_fd(&pidfd);
}

int vmm_send_fds(int folder_fd, const struct vmm_request *request, const int *fds, size_t count,
		 struct error *error)
{
	struct vmm_request message = *request;
	scoped_fd int fd = connect_to(folder_fd, error);

	if (fd < 0)
		return -1;
	message.version = VMM_PROTOCOL_VERSION;
	if (fd_passing_send(fd, &message, sizeof(message), fds, count) < 0)
		return fail_to_reach(error);
	return take_fd(&fd);
}

int vmm_send(int folder_fd, const struct vmm_request *request, int stream_fd,
	     const struct spec *spec, struct error *error)
{
	scoped_fd int spec_fd = spec ? vmm_spec_file(spec, error) : -1;
	int fds[] = {stream_fd < 0 ? spec_fd : stream_fd, spec_fd};

	if (spec && spec_fd < 0)
		return -1;
	return vmm_send_fds(folder_fd, request, fds, (stream_fd >= 0) + (spec != NULL), error);
}

int vmm_receive(int answer, int timeout_ms, struct vmm_reply *reply, struct error *error)
{
	struct pollfd wanted = {.fd = answer, .events = POLLIN};

	if (TEMP_FAILURE_RETRY(poll(&wanted, 1, timeout_ms)) == 0)
		return error_set(error, ETIMEDOUT, "the zone's VMM does not answer");
	ssize_t got = recv(answer, reply, sizeof(*reply), MSG_DONTWAIT);

	if (got == 0)
		errno = ECONNRESET;
	if (got <= 0)
		return fail_to_reach(error);
	if (!message_take(reply, sizeof(*reply), VMM_REPLY_FIRST_BYTES, reply, got) ||
	    reply->version != VMM_PROTOCOL_VERSION || reply->error > MAX_ERRNO ||
	    reply->state < VMM_STATE_BOOTING || reply->state > VMM_STATE_PAUSED)
		return error_set(error, EPROTO, "the zone's VMM sent a malformed reply");
	make_printable(reply->text);
	return reply->error ? error_set(error, (int)reply->error, "%s", reply->text) : 0;
}

int vmm_identity_pair(int pair[2], struct error *error)
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_from_errno(error, "cannot make an identity link");
	return 0;
}

int vmm_receive_question(int link, struct alcove_question *question, struct error *error)
{
	ssize_t got = recv(link, question, sizeof(*question), MSG_DONTWAIT);

	if (!message_take(question, sizeof(*question), VMM_QUESTION_FIRST_BYTES, question, got))
		return error_set(error, EPROTO, "the zone's VMM has left, or sent no question");
	if (question->length > sizeof(question->words) ||
	    (question->length && question->words[question->length - 1]))
		return error_set(error, EINVAL, "the question is malformed");
	for (const char *byte = question->words; byte < question->words + question->length; byte++)
		if (*byte && (*byte < ' ' || *byte > '~'))
			return error_set(error, EINVAL,
					 "audiences and tokens must be printable ASCII");
	return 0;
}

int vmm_stream_pair(int pair[2], struct error *error)
{
	int bytes = STREAM_BUFFER_BYTES;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_from_errno(error, "cannot make a stream");
	if (setsockopt(pair[0], SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes)) == 0)
		return 0;
	scope_close(&pair[0]);
	scope_close(&pair[1]);
	return error_from_errno(error, "cannot size a stream's buffer");
}
