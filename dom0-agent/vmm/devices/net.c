/* Follows virtio 1.2, "Network Device". */
#include "vmm/devices/net.h"

#include <alcove/network.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <sys/uio.h>

#include "base/watch.h"

#define QUEUE_TO_ZONE 0
#define QUEUE_FROM_ZONE 1

/* What became of a chain. */
enum {
	CHAIN_FAILED = -1,
	CHAIN_WAITS,
	CHAIN_USED
};

typedef int chain_carrier(struct net *net, struct chain *chain, uint32_t *written,
			  struct error *error);

static int link_failed(struct net *net, struct error *error)
{
	if (errno == EFAULT)
		return error_from_errno(error, "cannot reach the zone's memory");
	if (errno != EAGAIN)
		watch_close(&net->link);
	return CHAIN_WAITS;
}

static int send_frame(struct net *net, struct chain *chain, uint32_t *written, struct error *error)
{
	struct buffers *frame = &chain->readable;

	*written = 0;
	/* An empty message would read as the end of the link. */
	if (!buffers_skip(frame, sizeof(struct virtio_net_hdr_v1)) || !frame->bytes ||
	    frame->bytes > ALCOVE_NET_MAX_FRAME_BYTES)
		return CHAIN_USED;
	if (writev(net->link, frame->parts, frame->count) >= 0) {
		net->sent_bytes += frame->bytes;
		return CHAIN_USED;
	}
	net->is_link_full = true;
	return link_failed(net, error);
}

static int receive_frame(struct net *net, struct chain *chain, uint32_t *written,
			 struct error *error)
{
	const struct virtio_net_hdr_v1 header = {
		.flags = net->is_link_raw ? 0 : VIRTIO_NET_HDR_F_DATA_VALID, .num_buffers = 1};
	struct buffers *frame = &chain->writable;

	if (!buffers_write(frame, &header, sizeof(header)) || !frame->bytes)
		return error_set(error, EPROTO, "a network buffer is too small");

	ssize_t length = readv(net->link, frame->parts, frame->count);

	if (length == 0)
		errno = EPIPE;
	if (length <= 0)
		return link_failed(net, error);
	*written = (uint32_t)(sizeof(header) + (size_t)length);
	return CHAIN_USED;
}

/* Takes one ring's worth at most. Returns 1 if the ring ran empty. */
static int carry(struct net *net, unsigned int index, chain_carrier *carry_one, struct error *error)
{
	struct virtqueue *queue = &net->device.state.queues[index];
	int found = queue->is_ready, result = CHAIN_USED;
	uint32_t used = 0, written;
	struct chain chain;

	while (net->link >= 0 && used < queue->size && result == CHAIN_USED &&
	       (found = virtqueue_pop(queue, net->device.memory, &chain, error)) > 0) {
		result = carry_one(net, &chain, &written, error);
		if (result == CHAIN_USED) {
			virtqueue_stage(queue, net->device.memory, &chain, written);
			used++;
		} else {
			queue->next_available--;
		}
	}
	if (used && index == QUEUE_TO_ZONE)
		virtio_deliver(&net->device, index);
	else if (used)
		virtio_publish(&net->device, index, queue->next_used);
	return found < 0 || result == CHAIN_FAILED ? -1 : !found;
}

/* The zone need say that it has added buffers only once there were none. */
static int receive_frames(struct net *net, struct error *error)
{
	struct virtqueue *queue = &net->device.state.queues[QUEUE_TO_ZONE];
	int is_empty = carry(net, QUEUE_TO_ZONE, receive_frame, error);

	if (is_empty > 0) {
		virtqueue_set_notifications(queue, net->device.memory, true);
		is_empty = carry(net, QUEUE_TO_ZONE, receive_frame, error);
	}
	if (!is_empty)
		virtqueue_set_notifications(queue, net->device.memory, false);
	net->lacks_buffers = is_empty;
	return is_empty < 0 ? -1 : 0;
}

static int send_frames(struct net *net, struct error *error)
{
	net->is_link_full = false;
	return carry(net, QUEUE_FROM_ZONE, send_frame, error) < 0 ? -1 : 0;
}

static void serve_link(void *owner, uint32_t events);

static void watch_link(struct net *net)
{
	if (net->link >= 0)
		watch_set(net->link,
			  (net->lacks_buffers || net->is_deaf ? 0 : EPOLLIN) |
				  (net->is_link_full ? EPOLLOUT : 0),
			  serve_link, net);
}

static void serve_link(void *owner, uint32_t events)
{
	struct net *net = owner;
	struct error error;

	if (((events & EPOLLIN) && receive_frames(net, &error)) ||
	    ((events & EPOLLOUT) && send_frames(net, &error)))
		net->fail(&error);
	if (events & (EPOLLHUP | EPOLLERR))
		watch_close(&net->link);
	watch_link(net);
}

static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	struct net *net = (struct net *)device;
	int result = queue == QUEUE_FROM_ZONE ? send_frames(net, error) : 0;

	net->lacks_buffers &= queue != QUEUE_TO_ZONE;
	watch_link(net);
	return result;
}

int net_connect(struct net *net, int link, struct error *error)
{
	watch_close(&net->link);
	fcntl(link, F_SETFL, O_NONBLOCK);
	net->link = link;
	net->lacks_buffers = false;
	return notify(&net->device, QUEUE_FROM_ZONE, error);
}

void net_set_deaf(struct net *net, bool is_deaf)
{
	net->is_deaf = is_deaf;
	watch_link(net);
}

void net_init(struct net *net)
{
	static const struct virtio_kind kind = {
		VIRTIO_ID_NET, {VIRTQUEUE_MAX_SIZE, VIRTQUEUE_MAX_SIZE}, notify};

	net->config = (struct virtio_net_config){.mac = ALCOVE_NET_ZONE_MAC, .mtu = ALCOVE_NET_MTU};
	net->link = -1;
	net->device = (struct virtio_device){
		.kind = &kind,
		.features = 1 << VIRTIO_NET_F_MAC | 1 << VIRTIO_NET_F_MTU |
			    1 << VIRTIO_NET_F_GUEST_CSUM,
		.config = &net->config,
		.config_bytes = sizeof(net->config),
	};
}
