#include "vmm/devices/fs.h"

#include <alcove/init.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_ring.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/fd_passing.h"
#include "base/scope.h"
#include "base/watch.h"

static bool is_driven(const struct fs *fs)
{
	const struct virtqueue *queues = fs->device.state.queues;

	return queues[0].is_ready && queues[1].is_ready;
}

/* At most three are ever unread. If the server is gone, take_server_output() tells why. */
static void tell_server(const struct fs *fs, const struct share_message *message, const int *fds,
			size_t count)
{
	(void)fd_passing_send(fs->link.server_fd, message, sizeof(*message), fds, count);
}

static void start_server(struct fs *fs)
{
	const struct virtio_state *state = &fs->device.state;
	struct share_message message = {SHARE_RINGS, .features = state->driver_features};

	for (size_t i = 0; i < SHARE_QUEUES; i++)
		message.rings[i] = (struct share_ring){
			state->queues[i].descriptors, state->queues[i].available,
			state->queues[i].used, state->queues[i].size};
	fs->device.kick_fds = fs->kick_fds;
	ioapic_connect(fs->device.ioapic, fs->device.pin, fs->call_fd);
	tell_server(fs, &message, NULL, 0);
}

/* The server is told of the queues once. A zone that resets the device loses it. */
static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	struct fs *fs = (struct fs *)device;

	if (!fs->link.tally)
		return error_set(error, EPROTO, "it mounted a file system that it was not given");
	if (!is_driven(fs))
		return error_set(error, EPROTO,
				 "it used its file system's queues before they were set");
	if (!device->kick_fds)
		start_server(fs);
	(void)eventfd_write(fs->kick_fds[queue], 1);
	return 0;
}

static void take_server_output(void *owner, uint32_t events)
{
	struct fs *fs = owner;
	ssize_t count =
		recv(fs->link.control_fd, fs->last_words, FS_LAST_WORDS_BYTES - 1, MSG_DONTWAIT);
	struct error error;

	(void)events;
	if (count > 0)
		fs->last_words[count - (fs->last_words[count - 1] == '\n')] = '\0';
	if (count > 0 || (count < 0 && errno == EAGAIN))
		return;
	error_set(&error, EPROTO, "its file server ended%s%s", fs->last_words[0] ? ": " : "",
		  fs->last_words);
	fs->fail(&error);
}

/* Returns how many bytes came after the message, or -1 with errno. */
static ssize_t receive(struct fs *fs, struct share_packet *packet)
{
	scoped_fd int fd = -1;
	ssize_t length = fd_passing_receive(fs->link.server_fd, packet, sizeof(*packet), &fd, 1);

	if (length < (ssize_t)sizeof(packet->message)) {
		errno = length < 0 ? errno : EPIPE;
		return -1;
	}
	if (packet->message.kind == SHARE_WATCHING && fs->events_fd < 0) {
		fs->events_fd = take_fd(&fd);
	} else if (packet->message.kind == SHARE_SETTLE && fs->is_settling) {
		fs->is_settling = fs->is_restored = false;
		fs->settled(fs->owner);
	}
	return length - (ssize_t)sizeof(packet->message);
}

static void take_server_message(void *owner, uint32_t events)
{
	struct fs *fs = owner;
	struct share_packet packet;

	(void)events;
	if (receive(fs, &packet) < 0 && errno != EAGAIN)
		watch_clear(fs->link.server_fd);
}

int fs_save(struct fs *fs, int (*put)(void *to, const void *piece, size_t length, struct error *),
	    void *to, struct error *error)
{
	struct share_packet packet = {0};
	ssize_t length = 0, total = 0;
	int result = 0;

	if (!fs->device.kick_fds)
		return 0;
	watch_await(fs->link.server_fd, EPOLLOUT, -1);
	tell_server(fs, &(struct share_message){.kind = SHARE_SAVE}, NULL, 0);
	while (packet.message.kind != SHARE_SAVE) {
		watch_await(fs->link.server_fd, EPOLLIN, -1);
		if ((length = receive(fs, &packet)) < 0 ||
		    (total += (ssize_t)sizeof(packet.message) + length) > SHARE_MAX_STATE_BYTES)
			return error_set(error, EIO, "its file server has failed");
		if (packet.message.kind == SHARE_STATE && !result)
			result = put(to, packet.bytes, (size_t)length, error);
	}
	return length ? error_set(error, EBUSY, "%.*s", (int)length, packet.bytes) : result;
}

void fs_go_on(struct fs *fs)
{
	if (!fs->device.kick_fds)
		return;
	tell_server(fs, &(struct share_message){.kind = SHARE_GO_ON}, NULL, 0);
}

int fs_restore(struct fs *fs, const void *piece, size_t length, struct error *error)
{
	struct share_packet packet = {.message.kind = SHARE_STATE};

	if (!fs->link.tally || !is_driven(fs) || length > sizeof(packet.bytes))
		return error_set(error, EBADMSG, "it was saved with other host directories");
	memcpy(packet.bytes, piece, length);
	fs->is_restored = true;
	watch_await(fs->link.server_fd, EPOLLOUT, -1);
	if (send(fs->link.server_fd, &packet, sizeof(packet.message) + length, MSG_NOSIGNAL) >= 0)
		return 0;
	take_server_output(fs, EPOLLIN);
	return error_set(error, EIO, "its file server ended: %s", fs->last_words);
}

void fs_resume(struct fs *fs)
{
	if (!fs->is_restored)
		return;
	watch_await(fs->link.server_fd, EPOLLOUT, -1);
	start_server(fs);
}

uint64_t fs_count_requests(const struct fs *fs)
{
	return fs->link.tally ? fs->link.tally->servers[fs->link.row].requests : 0;
}

/* In this order, since the server sets its flag before it reads an event. */
bool fs_is_settled(const struct fs *fs)
{
	struct epoll_event event;

	return !fs->device.kick_fds ||
	       (!fs->is_restored && !epoll_wait(fs->events_fd, &event, 1, 0) &&
		!fs->link.tally->servers[fs->link.row].is_unsettled);
}

void fs_settle(struct fs *fs)
{
	fs->is_settling = true;
	tell_server(fs, &(struct share_message){.kind = SHARE_SETTLE}, NULL, 0);
}

int fs_take_owner(struct fs trees[SHARE_MAX_SERVERS], const char *bytes, size_t length,
		  struct error *error)
{
	if (trees->owner_bytes.length + length > sizeof(struct alcove_owner))
		return error_set(error, EPROTO, "its init sent a malformed owner");
	byte_queue_append(&trees->owner_bytes, bytes, length);
	for (struct fs *fs = trees; fs < trees + SHARE_MAX_SERVERS; fs++)
		if (fs->link.tally)
			(void)send(fs->link.control_fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
	return 0;
}

static int pass_owner_on(struct vsock_connection *channel, const char *bytes, size_t length,
			 struct error *error)
{
	return fs_take_owner(channel->owner, bytes, length, error);
}

void fs_await_owner(struct fs trees[SHARE_MAX_SERVERS], struct vsock *vsock)
{
	static const struct vsock_handler handler = {pass_owner_on, NULL};

	vsock_await(vsock, &trees->owner_channel, ALCOVE_INIT_OWNER_PORT, &handler, trees);
}

void fs_init(struct fs *fs, const char *tag)
{
	static const struct virtio_kind kind = {
		VIRTIO_ID_FS, {SHARE_QUEUE_SIZE, SHARE_QUEUE_SIZE}, notify};

	*fs = (struct fs){.config.num_request_queues = 1, .events_fd = -1};
	memcpy(fs->config.tag, tag, strlen(tag));
	/* With indirect descriptors, requests that wait for locks leave room for large ones. */
	fs->device = (struct virtio_device){.kind = &kind,
					    .features = 1 << VIRTIO_RING_F_EVENT_IDX |
							1 << VIRTIO_RING_F_INDIRECT_DESC,
					    .config = &fs->config,
					    .config_bytes = sizeof(fs->config)};
}

int fs_connect(struct fs *fs, const struct fs_link *link, struct error *error)
{
	struct share_message message = {
		.kind = SHARE_MEMORY,
		.row = link->row,
		.memory_bytes = fs->device.memory->bytes,
		.operations_per_second = link->operations_per_second,
		.bytes_per_second = link->bytes_per_second,
	};
	int fds[SHARE_MEMORY_FDS] = {
		[SHARE_MEMORY_ZONE] = link->zone_fd, [SHARE_MEMORY_TALLY] = link->tally_fd};

	for (size_t i = SHARE_MEMORY_CALL; i < SHARE_MEMORY_FDS; i++)
		if ((fds[i] = eventfd(0, EFD_NONBLOCK)) < 0)
			return error_from_errno(error, "cannot make the file system's doorbells");
	fs->link = *link;
	fs->call_fd = fds[SHARE_MEMORY_CALL];
	memcpy(fs->kick_fds, fds + SHARE_MEMORY_KICKS, sizeof(fs->kick_fds));
	fcntl(link->server_fd, F_SETFL, O_NONBLOCK);
	tell_server(fs, &message, fds, SHARE_MEMORY_FDS);
	watch_set(link->server_fd, EPOLLIN, take_server_message, fs);
	watch_set(link->control_fd, EPOLLIN, take_server_output, fs);
	return 0;
}
