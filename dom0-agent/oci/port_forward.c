#include "oci/port_forward.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "oci/agent.h"
#include "oci/catch_all.h"
#include "policy/prefix.h"
#include "protocol/vmm.h"

struct forwarding {
	const cJSON *target;
	int caller, stream;
	char sent[STREAM_MAX_PAYLOAD_BYTES];
	struct stream_frame received;
};

static int listener = -1;

int port_forward_open(struct error *error)
{
	listener = catch_all_listen(CATCH_LOCALHOST, error);
	return listener < 0 ? -1 : fcntl(listener, F_SETFL, 0);
}

static void *send_inwards(void *argument)
{
	struct forwarding *each = argument;
	ssize_t count;

	do
		count = read(each->caller, each->sent, sizeof(each->sent));
	while (count >= 0 && !stream_send(each->stream, STREAM_STDIN, each->sent, (size_t)count) &&
	       count);
	/* The zone's end is bound to the stream. */
	if (count < 0)
		shutdown(each->stream, SHUT_RDWR);
	return NULL;
}

/* Returns whether the server's bytes came to a clean end. */
static bool relay(struct forwarding *each)
{
	struct stream_frame *frame = &each->received;
	struct vmm_exit exit;
	pthread_t sender;

	if (pthread_create(&sender, NULL, send_inwards, each))
		return false;
	while (stream_receive(each->stream, frame) > 0 && frame->header.type == STREAM_STDOUT &&
	       !file_write_fd(each->caller, frame->payload, frame->header.length))
		continue;
	shutdown(each->stream, SHUT_RDWR);
	shutdown(each->caller, SHUT_RD);
	pthread_join(sender, NULL);
	return vmm_exit_from_frame(frame, &exit) && !exit.code;
}

static void *forward(void *argument)
{
	scoped_memory struct forwarding *each = argument;
	scoped_json cJSON *params = cJSON_Duplicate(each->target, true);
	scoped_answer struct answer answer = ANSWER_NONE;
	scoped_fd int caller = each->caller;
	union endpoint dialled = {0};
	struct error ignored;

	getsockname(caller, &dialled.any, &(socklen_t){sizeof(dialled)});
	json_set_integer(params, "port", endpoint_own_port(caller));

	struct in6_addr address = endpoint_address(&dialled.any);
	struct in6_addr localhost = address_from_ipv4(INADDR_LOOPBACK);

	/* Nobody else gets in through the listener's own port. */
	if (IN6_ARE_ADDR_EQUAL(&address, &localhost) &&
	    !agent_call("container.dial", params, -1, &answer, &ignored)) {
		each->stream = answer.stream;
		if (relay(each))
			return NULL;
	}
	setsockopt(caller, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true},
		   sizeof(struct linger));
	return NULL;
}

void *port_forward_run(void *target)
{
	for (;;) {
		struct forwarding *each = memory_zeroed(sizeof(*each));
		pthread_t thread;

		each->target = target;
		each->caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		if (each->caller >= 0 && !pthread_create(&thread, NULL, forward, each)) {
			pthread_detach(thread);
			continue;
		}
		scope_close(&each->caller);
		free(each);
		/* Until some descriptor or thread is free again. */
		sleep(1);
	}
	return NULL;
}
