/* Follows virtio 1.2, "Network Device". */
#include "vmm/devices/net.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_ring.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/watch.h"

#define QUEUE_TO_ZONE 0
#define QUEUE_FROM_ZONE 1
#define HEADER_BYTES sizeof(struct virtio_net_hdr_v1)

/* The chains that have been taken for one frame. */
static struct {
	struct virtio_net_hdr_v1 *header;
	uint32_t count;
	struct {
		uint16_t head;
		size_t bytes;
	} chains[VIRTQUEUE_MAX_SIZE];
	struct iovec parts[2 * VIRTQUEUE_MAX_SIZE];
} loan;

/* A tap's frames are of unknown length one way, and may lack a checksum the other. */
static uint8_t tap_frame[ALCOVE_NET_MAX_FRAME_BYTES];

static struct net *owner_of(struct cable *cable)
{
	return (struct net *)((char *)cable - offsetof(struct net, cable));
}

/* The zone need say that it has added buffers only once there were none. */
static bool pop(struct net *net, unsigned int index, struct chain *chain)
{
	struct virtqueue *queue = &net->device.state.queues[index];
	struct error error;
	int found = virtqueue_pop(queue, net->device.memory, chain, &error);

	if (!found) {
		virtqueue_set_notifications(queue, net->device.memory, true);
		found = virtqueue_pop(queue, net->device.memory, chain, &error);
	}
	if (found < 0)
		net->fail(&error);
	return found > 0;
}

static void add_to_loan(const struct chain *chain, struct buffers *room)
{
	loan.chains[loan.count].head = chain->head;
	loan.chains[loan.count++].bytes = chain->writable.bytes;
	memcpy(room->parts + room->count, chain->writable.parts,
	       (size_t)chain->writable.count * sizeof(struct iovec));
	room->count += chain->writable.count;
	room->bytes += chain->writable.bytes;
}

/* Linux puts the device's header in a piece of its own, or with room for all other headers. */
static bool set_header_aside(struct buffers *room)
{
	loan.header = room->parts[0].iov_base;
	return room->count && room->parts[0].iov_len >= HEADER_BYTES &&
	       buffers_skip(room, HEADER_BYTES) && room->count &&
	       room->parts[0].iov_len >= FRAME_MAX_HEADER_BYTES;
}

static bool borrow(struct cable *cable, size_t least, size_t most, struct buffers *room)
{
	struct net *net = owner_of(cable);
	struct virtqueue *queue = &net->device.state.queues[QUEUE_TO_ZONE];
	bool merges = net->device.state.driver_features & 1 << VIRTIO_NET_F_MRG_RXBUF;
	struct chain chain;

	*room = (struct buffers){.parts = loan.parts};
	loan.count = 0;
	while (!net->is_deaf && room->bytes < HEADER_BYTES + most &&
	       loan.count < (merges ? queue->size : 1) && room->count <= VIRTQUEUE_MAX_SIZE &&
	       pop(net, QUEUE_TO_ZONE, &chain))
		add_to_loan(&chain, room);
	if (loan.count && (!set_header_aside(room) || (!merges && room->bytes < least))) {
		net->fail(&(struct error){EPROTO, "a network buffer is too small"});
		room->bytes = 0;
	}
	net->lacks_buffers = room->bytes < least;
	if (net->lacks_buffers)
		queue->next_available -= loan.count;
	else
		buffers_limit(room, most);
	return !net->lacks_buffers;
}

static void give(struct cable *cable, size_t length, bool is_tcp)
{
	struct net *net = owner_of(cable);
	struct virtqueue *queue = &net->device.state.queues[QUEUE_TO_ZONE];
	struct virtio_net_hdr_v1 header = {0};

	for (size_t left = length ? HEADER_BYTES + length : 0; left; header.num_buffers++) {
		size_t step = MIN(left, loan.chains[header.num_buffers].bytes);

		virtqueue_stage(queue, net->device.memory, loan.chains[header.num_buffers].head,
				(uint32_t)step);
		left -= step;
	}
	queue->next_available -= loan.count - header.num_buffers;
	if (!length)
		return;
	/* A tap's frames may have crossed a wire, so the zone must verify them. */
	header.flags = net->tap >= 0 ? 0 : VIRTIO_NET_HDR_F_DATA_VALID;
	if (is_tcp) {
		header.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
		header.csum_start = FRAME_TCP_START;
		header.csum_offset = FRAME_TCP_CHECKSUM;
	}
	memcpy(loan.header, &header, sizeof(header));
	net->has_staged = true;
}

static void flush(struct cable *cable)
{
	struct net *net = owner_of(cable);

	if (!net->has_staged)
		return;
	net->has_staged = false;
	/* Should another frame come first, that ACK announces both. */
	if (cable->has_idle_ack_coming && !cable->is_lax) {
		virtqueue_ask_for_batch(&net->device.state.queues[QUEUE_FROM_ZONE],
					net->device.memory, 2);
		cable->is_lax = true;
	}
	cable->has_idle_ack_coming = false;
	if (!net->lacks_buffers)
		virtqueue_set_notifications(&net->device.state.queues[QUEUE_TO_ZONE],
					    net->device.memory, false);
	virtio_deliver(&net->device, QUEUE_TO_ZONE);
}

/* False if it must wait. dom0's kernel gets a whole frame, and nothing of the device's header. */
static bool send_to_tap(struct net *net, const struct virtio_net_hdr_v1 *header,
			struct buffers *frame)
{
	size_t length = frame->bytes;

	if (length > sizeof(tap_frame) || !length)
		return true;
	buffers_read(frame, tap_frame, length);
	if (header->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
		frame_finish_checksum(tap_frame, length, header->csum_start, header->csum_offset);
	net->is_tap_full = write(net->tap, tap_frame, length) < 0 && errno == EAGAIN;
	return !net->is_tap_full;
}

static bool takes_frames(const struct net *net)
{
	return net->tap >= 0 ? !net->is_tap_full : stack_takes_frames(&net->stack);
}

/* Takes one ring's worth at most. Returns whether more may be waiting. */
static bool send_frames(struct net *net)
{
	struct virtqueue *queue = &net->device.state.queues[QUEUE_FROM_ZONE];
	struct virtio_net_hdr_v1 header;
	struct chain chain;
	uint32_t used = 0;

	net->cable.is_lax = false;
	for (; used < queue->size && takes_frames(net) && pop(net, QUEUE_FROM_ZONE, &chain);
	     used++) {
		bool is_frame = buffers_read(&chain.readable, &header, sizeof(header));

		net->sent_bytes += MIN(chain.readable.bytes, ALCOVE_NET_MAX_FRAME_BYTES);
		if (is_frame && net->tap < 0) {
			stack_take_frame(&net->stack, &chain.readable);
		} else if (is_frame && !send_to_tap(net, &header, &chain.readable)) {
			queue->next_available--;
			break;
		}
		virtqueue_stage(queue, net->device.memory, chain.head, 0);
	}
	if (used)
		virtio_publish(&net->device, QUEUE_FROM_ZONE, queue->next_used);
	return used && used == queue->size;
}

static void receive_from_tap(struct net *net)
{
	struct buffers room;

	/* A frame is read only if there is a buffer, and is lost only if it needs more. */
	for (int i = 0; i < VIRTQUEUE_MAX_SIZE && borrow(&net->cable, 1, 1, &room); i++) {
		ssize_t length = read(net->tap, tap_frame, sizeof(tap_frame));

		give(&net->cable, 0, false);
		if (length == 0 || (length < 0 && errno != EAGAIN))
			watch_close(&net->tap);
		if (length <= 0 || !borrow(&net->cable, (size_t)length, (size_t)length, &room))
			break;
		buffers_write(&room, tap_frame, (size_t)length);
		give(&net->cable, (size_t)length, false);
	}
	flush(&net->cable);
}

static void serve_tap(void *owner, uint32_t events);

static void take_turn(struct net *net, bool has_frames)
{
	bool has_more = has_frames && send_frames(net);

	if (net->tap >= 0) {
		net->is_tap_full |= has_more;
		watch_set(net->tap,
			  (net->lacks_buffers ? 0 : EPOLLIN) | (net->is_tap_full ? EPOLLOUT : 0),
			  serve_tap, net);
		return;
	}
	if (has_more)
		stack_ask_for_turn(&net->stack);
	stack_finish_turn(&net->stack);
}

static void serve_tap(void *owner, uint32_t events)
{
	struct net *net = owner;

	if (events & EPOLLIN)
		receive_from_tap(net);
	if (events & (EPOLLHUP | EPOLLERR))
		watch_close(&net->tap);
	net->is_tap_full &= !(events & EPOLLOUT);
	take_turn(net, events & EPOLLOUT);
}

static void resume(struct cable *cable)
{
	take_turn(owner_of(cable), true);
}

static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	struct net *net = (struct net *)device;

	(void)error;
	net->lacks_buffers &= queue != QUEUE_TO_ZONE;
	take_turn(net, queue == QUEUE_FROM_ZONE);
	return 0;
}

void net_connect_broker(struct net *net, int link)
{
	stack_connect(&net->stack, link);
	take_turn(net, true);
}

void net_connect_tap(struct net *net, int tap)
{
	watch_close(&net->tap);
	fcntl(tap, F_SETFL, O_NONBLOCK);
	net->tap = tap;
	net->lacks_buffers = net->is_tap_full = false;
	take_turn(net, true);
}

void net_set_deaf(struct net *net, bool is_deaf)
{
	net->is_deaf = net->lacks_buffers = is_deaf;
	take_turn(net, false);
}

void net_init(struct net *net)
{
	static const struct virtio_kind kind = {
		VIRTIO_ID_NET, {VIRTQUEUE_MAX_SIZE, VIRTQUEUE_MAX_SIZE}, notify};

	net->config = (struct virtio_net_config){.mac = ALCOVE_NET_ZONE_MAC, .mtu = ALCOVE_NET_MTU};
	net->tap = -1;
	net->cable = (struct cable){borrow, give, flush, .resume = resume};
	stack_init(&net->stack, &net->cable);
	net->device = (struct virtio_device){
		.kind = &kind,
		.features = 1 << VIRTIO_NET_F_MAC | 1 << VIRTIO_NET_F_MTU | 1 << VIRTIO_NET_F_CSUM |
			    1 << VIRTIO_NET_F_GUEST_CSUM | 1 << VIRTIO_NET_F_MRG_RXBUF |
			    1 << VIRTIO_RING_F_EVENT_IDX,
		.config = &net->config,
		.config_bytes = sizeof(net->config),
	};
}
