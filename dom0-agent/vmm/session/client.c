#include "vmm/session/client.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/watch.h"
#include "vmm/session/ending.h"
#include "vmm/session/orders.h"

#define LAG_BEGINS_BYTES (512 << 10)
#define LAG_ENDS_BYTES (128 << 10)
/* About what the kernel adds to each frame when it counts a socket's unread bytes. */
#define FRAME_OVERHEAD_BYTES 1024
#define MAX_QUEUED_INPUT_BYTES (128 << 10)

struct client {
	LIST_ENTRY(client) link;
	struct process *process;
	int fd;
	uint32_t flags;
	struct byte_queue inbox; /* less than one frame */
	size_t unread_estimate;
	bool is_lagging;
	bool is_deaf; /* a frame could not be sent, so no later one may be */
};

static void serve(void *owner, uint32_t events);

/* Edge-triggered, because the socket is always writable: each edge is the client reading. */
static void rearm(struct client *client)
{
	watch_set(client->fd, EPOLLET | EPOLLIN | (client->is_lagging ? EPOLLOUT : 0), serve,
		  client);
}

int client_attach(struct process *process, int fd, uint32_t flags, struct error *error)
{
	if (process->client_count == CLIENTS_PER_PROCESS)
		return error_set(error, EAGAIN, "the zone already has %d clients attached",
				 CLIENTS_PER_PROCESS);
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return error_from_errno(error, "the request lacks a stream");
	struct client *client = memory_zeroed(sizeof(*client));

	*client = (struct client){.process = process, .fd = fd, .flags = flags};
	LIST_INSERT_HEAD(&process->clients, client, link);
	process->client_count++;
	process->session->client_count++;
	process->session->visits++;
	rearm(client);
	return 0;
}

static void detach(struct client *client)
{
	client->process->client_count--;
	client->process->session->client_count--;
	LIST_REMOVE(client, link);
	watch_close(&client->fd);
	byte_queue_clear(&client->inbox);
	free(client);
}

static size_t measure_unread(const struct client *client)
{
	int bytes = 0;

	(void)ioctl(client->fd, SIOCOUTQ, &bytes);
	return (size_t)bytes;
}

static void send_frame(struct client *client, enum stream_type type, const void *bytes,
		       size_t length)
{
	if (client->is_deaf)
		return;
	if (stream_send(client->fd, type, bytes, length) < 0) {
		/* It sees the stream end with no exit, and so cannot mistake it for complete. */
		shutdown(client->fd, SHUT_WR);
		client->is_deaf = true;
		return;
	}
	client->unread_estimate += length + FRAME_OVERHEAD_BYTES;
	if (client->is_lagging || client->unread_estimate < LAG_BEGINS_BYTES)
		return;
	client->unread_estimate = measure_unread(client);
	if (client->unread_estimate >= LAG_BEGINS_BYTES) {
		client->is_lagging = true;
		rearm(client);
	}
}

void clients_send(struct process *process, enum stream_type type, const void *bytes, size_t length)
{
	struct client *client;

	LIST_FOREACH(client, &process->clients, link)
		send_frame(client, type, bytes, length);
}

bool clients_are_lagging(const struct process *process)
{
	const struct client *client;

	LIST_FOREACH(client, &process->clients, link)
		if (client->is_lagging)
			return true;
	return false;
}

void clients_resume_input(struct process *process)
{
	struct client *client;

	LIST_FOREACH(client, &process->clients, link)
		if (client->flags & VMM_STDIN)
			rearm(client);
}

void clients_dismiss(struct process *process, const struct vmm_exit *exit)
{
	struct client *next;

	for (struct client *client = LIST_FIRST(&process->clients); client; client = next) {
		next = LIST_NEXT(client, link);
		send_frame(client, STREAM_EXIT, exit, sizeof(*exit));
		detach(client);
	}
}

static bool owns_input(const struct client *client)
{
	return (client->flags & VMM_STDIN) && (client->flags & VMM_STDIN_ONCE);
}

bool clients_own_input(const struct process *process)
{
	const struct client *client;

	LIST_FOREACH(client, &process->clients, link)
		if (owns_input(client))
			break;
	return client;
}

static void end_input(struct client *client)
{
	if (owns_input(client))
		vsock_finish(&client->process->streams[STREAM_STDIN]);
}

/* Returns false for a frame that a client may not send. */
static bool take_frame(struct client *client, const struct stream_header *header, const char *bytes)
{
	struct process *process = client->process;
	uint32_t word; /* a signal, or a struct alcove_window */
	struct error error;

	if (header->type == STREAM_SIGNAL || header->type == STREAM_RESIZE)
		return message_take(&word, sizeof(word), sizeof(word), bytes, header->length) &&
		       orders_send(process->session,
				   header->type == STREAM_SIGNAL ? ALCOVE_ORDER_SIGNAL
								 : ALCOVE_ORDER_RESIZE,
				   process->number, &word, sizeof(word), &error) == 0;
	if (header->type != STREAM_STDIN)
		return false;
	if (!header->length)
		end_input(client);
	else if (client->flags & VMM_STDIN)
		vsock_send(&process->streams[STREAM_STDIN], bytes, header->length);
	return true;
}

static bool take_frames(struct client *client)
{
	struct byte_queue *inbox = &client->inbox;
	struct stream_header header;

	while (inbox->length >= sizeof(header)) {
		memcpy(&header, byte_queue_front(inbox), sizeof(header));
		if (header.length > STREAM_MAX_PAYLOAD_BYTES)
			return false;
		if (inbox->length < sizeof(header) + header.length)
			break;
		if (!take_frame(client, &header, byte_queue_front(inbox) + sizeof(header)))
			return false;
		byte_queue_drop(inbox, sizeof(header) + header.length);
	}
	return true;
}

/* Returns false if the client has gone, or broke the rules. */
static bool read_input(struct client *client, bool has_hung_up)
{
	static struct stream_frame buffer;
	size_t queued = client->process->streams[STREAM_STDIN].outgoing.length;

	if ((client->flags & VMM_STDIN) && queued >= MAX_QUEUED_INPUT_BYTES)
		return true;
	ssize_t got = recv(client->fd, &buffer, sizeof(buffer), 0);

	if (got < 0)
		return errno == EAGAIN;
	if (got == 0) {
		end_input(client);
		return !has_hung_up;
	}
	byte_queue_append(&client->inbox, &buffer, (size_t)got);
	rearm(client);
	return take_frames(client);
}

static void kill_abandoned(struct process *process)
{
	uint32_t signal_number = SIGKILL;
	struct error ignored;

	if (process->number == ALCOVE_MAIN_PROCESS)
		ending_begin(process->session, VMM_REASON_DESTROYED, VMM_URGENT);
	else
		(void)orders_send(process->session, ALCOVE_ORDER_SIGNAL, process->number,
				  &signal_number, sizeof(signal_number), &ignored);
}

static void serve(void *owner, uint32_t events)
{
	struct client *client = owner;
	struct process *process = client->process;

	if (client->is_lagging && measure_unread(client) <= LAG_ENDS_BYTES) {
		client->is_lagging = false;
		client->unread_estimate = LAG_ENDS_BYTES;
		rearm(client);
	}
	bool is_bound = client->flags & VMM_BOUND;

	if ((is_bound && (events & EPOLLHUP)) ||
	    ((events & ~EPOLLOUT) && !read_input(client, events & EPOLLHUP))) {
		if (is_bound)
			kill_abandoned(process);
		end_input(client);
		detach(client);
	}
	if (!clients_are_lagging(process))
		process_release_output(process);
}
