#include "vmm/devices/fs.h"

#include <alcove/init.h>
#include <errno.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_ring.h>
#include <stddef.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/watch.h"
#include "vmm/devices/vhost_user.h"

#define QUEUE_SIZE 256

static bool is_driven(const struct fs *fs)
{
	const struct virtqueue *queues = fs->device.state.queues;

	return queues[0].is_ready && queues[1].is_ready;
}

/* A server that is gone makes these fail, and take_server_output() then tells why. */
static void start_server(struct fs *fs)
{
	const struct virtio_state *state = &fs->device.state;

	fs->device.kick_fds = fs->kick_fds;
	ioapic_connect(fs->device.ioapic, fs->device.pin, fs->call_fd);
	(void)vhost_user_start(fs->server_fd, state->driver_features, fs->device.memory,
			       fs->zone_fd);
	for (uint32_t i = 0; i < FS_QUEUES; i++)
		(void)vhost_user_start_queue(fs->server_fd, i, &state->queues[i], fs->kick_fds[i],
					     fs->call_fd);
}

/* The server is told of the queues once. A zone that resets the device loses it. */
static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	struct fs *fs = (struct fs *)device;

	if (fs->server_fd < 0)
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
	ssize_t count = recv(fs->control_fd, fs->last_words, FS_LAST_WORDS_BYTES - 1, MSG_DONTWAIT);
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

uint16_t fs_count_answers(struct fs *fs)
{
	uint64_t index = fs->device.state.queues[1].used + offsetof(struct vring_used, idx);
	uint16_t before = fs->answers_counted;

	if (fs->device.kick_fds)
		guest_memory_read(fs->device.memory, index, &fs->answers_counted, sizeof(before));
	return fs->answers_counted - before;
}

static int pass_owner_on(struct vsock_connection *channel, const char *bytes, size_t length,
			 struct error *error)
{
	struct fs *fs = channel->owner;

	fs->owner_bytes += length;
	if (fs->owner_bytes > sizeof(struct alcove_owner))
		return error_set(error, EPROTO, "its init sent a malformed owner");
	(void)send(fs->control_fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
	return 0;
}

void fs_await_owner(struct fs *fs, struct vsock *vsock)
{
	static const struct vsock_handler handler = {pass_owner_on, NULL};

	vsock_await(vsock, &fs->owner_channel, ALCOVE_INIT_OWNER_PORT, &handler, fs);
}

void fs_init(struct fs *fs, const char *tag)
{
	static const struct virtio_kind kind = {VIRTIO_ID_FS, {QUEUE_SIZE, QUEUE_SIZE}, notify};

	*fs = (struct fs){.config.num_request_queues = 1, .server_fd = -1};
	memcpy(fs->config.tag, tag, strlen(tag));
	fs->device = (struct virtio_device){.kind = &kind,
					    .features = 1 << VIRTIO_RING_F_EVENT_IDX,
					    .config = &fs->config,
					    .config_bytes = sizeof(fs->config)};
}

int fs_connect(struct fs *fs, int server_fd, int control_fd, struct error *error)
{
	fs->server_fd = server_fd;
	fs->control_fd = control_fd;
	fs->kick_fds[0] = eventfd(0, EFD_NONBLOCK);
	fs->kick_fds[1] = eventfd(0, EFD_NONBLOCK);
	fs->call_fd = eventfd(0, EFD_NONBLOCK);
	if (fs->kick_fds[0] < 0 || fs->kick_fds[1] < 0 || fs->call_fd < 0)
		return error_from_errno(error, "cannot make the file system's doorbells");
	watch_set(fs->control_fd, EPOLLIN, take_server_output, fs);
	return 0;
}
