/* Follows virtio 1.2, "Socket Device". */
#include "vmm/devices/vsock.h"

#include <errno.h>
#include <linux/virtio_ids.h>
#include <string.h>
#include <sys/param.h>

#define HOST_CID 2
#define QUEUE_TO_ZONE 0
#define QUEUE_FROM_ZONE 1
#define QUEUE_EVENTS 2
/* Linux keeps a page or two in each place of the first. */
#define QUEUE_SIZES {[QUEUE_TO_ZONE] = 64, [QUEUE_FROM_ZONE] = 128, [QUEUE_EVENTS] = 8}
#define MAX_RESET_BYTES (1024 * sizeof(struct virtio_vsock_hdr))
#define SHUTDOWN_BOTH (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)

static struct virtio_vsock_hdr make_header(uint32_t port, uint32_t peer_port, uint16_t operation)
{
	return (struct virtio_vsock_hdr){.src_cid = HOST_CID,
					 .dst_cid = VSOCK_GUEST_CID,
					 .src_port = port,
					 .dst_port = peer_port,
					 .type = VIRTIO_VSOCK_TYPE_STREAM,
					 .op = operation};
}

/* A zone that provokes resets and never collects them just goes without. */
static void queue_reset(struct vsock *vsock, uint32_t port, uint32_t peer_port)
{
	struct virtio_vsock_hdr header = make_header(port, peer_port, VIRTIO_VSOCK_OP_RST);

	if (vsock->resets.length < MAX_RESET_BYTES)
		byte_queue_append(&vsock->resets, &header, sizeof(header));
}

void vsock_await(struct vsock *vsock, struct vsock_connection *connection, uint32_t port,
		 const struct vsock_handler *handler, void *owner)
{
	*connection = (struct vsock_connection){
		.handler = handler, .owner = owner, .phase = VSOCK_AWAITED, .port = port};
	LIST_INSERT_HEAD(&vsock->connections, connection, link);
}

void vsock_close(struct vsock *vsock, struct vsock_connection *connection)
{
	if (connection->phase == VSOCK_CLOSED)
		return;
	if (connection->phase != VSOCK_AWAITED)
		queue_reset(vsock, connection->port, connection->flow.peer_port);
	LIST_REMOVE(connection, link);
	byte_queue_clear(&connection->outgoing);
	connection->phase = VSOCK_CLOSED;
}

void vsock_send(struct vsock_connection *connection, const void *bytes, size_t length)
{
	if (connection->phase != VSOCK_CLOSED && !connection->is_finishing)
		byte_queue_append(&connection->outgoing, bytes, length);
}

void vsock_finish(struct vsock_connection *connection)
{
	connection->is_finishing = true;
}

void vsock_consume(struct vsock_connection *connection, size_t length)
{
	connection->flow.consumed += (uint32_t)length;
	if (connection->flow.consumed - connection->flow.consumed_as_told >= VSOCK_WINDOW_BYTES / 2)
		connection->owes_credit = true;
}

static void report_emptied(struct vsock_connection *connection)
{
	if (connection->handler->emptied)
		connection->handler->emptied(connection);
}

static size_t sendable_bytes(const struct vsock_connection *connection)
{
	uint32_t in_flight = connection->flow.sent - connection->flow.peer_consumed;

	if (in_flight >= connection->flow.peer_window)
		return 0;
	return MIN(connection->outgoing.length, connection->flow.peer_window - in_flight);
}

static uint16_t next_operation(const struct vsock_connection *connection)
{
	if (connection->phase != VSOCK_OPEN)
		return connection->phase == VSOCK_REQUESTED ? VIRTIO_VSOCK_OP_RESPONSE
							    : VIRTIO_VSOCK_OP_INVALID;
	if (sendable_bytes(connection))
		return VIRTIO_VSOCK_OP_RW;
	if (connection->is_finishing && !connection->has_finished && !connection->outgoing.length)
		return VIRTIO_VSOCK_OP_SHUTDOWN;
	return connection->owes_credit ? VIRTIO_VSOCK_OP_CREDIT_UPDATE : VIRTIO_VSOCK_OP_INVALID;
}

/* Returns the bytes written. The buffers have room for more than a header. */
static size_t write_packet(struct vsock_connection *connection, struct buffers *buffers)
{
	struct virtio_vsock_hdr header = make_header(connection->port, connection->flow.peer_port,
						     next_operation(connection));

	header.buf_alloc = VSOCK_WINDOW_BYTES;
	header.fwd_cnt = connection->flow.consumed_as_told = connection->flow.consumed;
	connection->owes_credit = false;
	connection->phase = VSOCK_OPEN;
	if (header.op == VIRTIO_VSOCK_OP_SHUTDOWN) {
		header.flags = VIRTIO_VSOCK_SHUTDOWN_SEND;
		connection->has_finished = true;
	}
	if (header.op == VIRTIO_VSOCK_OP_RW)
		header.len = MIN(sendable_bytes(connection), buffers->bytes - sizeof(header));
	buffers_write(buffers, &header, sizeof(header));
	if (header.len) {
		buffers_write(buffers, byte_queue_front(&connection->outgoing), header.len);
		byte_queue_drop(&connection->outgoing, header.len);
		connection->flow.sent += header.len;
		if (!connection->outgoing.length)
			report_emptied(connection);
	}
	return sizeof(header) + header.len;
}

static size_t write_reset(struct vsock *vsock, struct buffers *buffers)
{
	buffers_write(buffers, byte_queue_front(&vsock->resets), sizeof(struct virtio_vsock_hdr));
	byte_queue_drop(&vsock->resets, sizeof(struct virtio_vsock_hdr));
	return sizeof(struct virtio_vsock_hdr);
}

/* Sends a packet of the connection, or with NULL a reset. Returns 0 if the zone has no buffer. */
static int send_packet(struct vsock *vsock, struct vsock_connection *connection,
		       struct error *error)
{
	struct virtqueue *queue = &vsock->device.state.queues[QUEUE_TO_ZONE];
	const struct guest_memory *memory = vsock->device.memory;
	struct chain chain;
	int found = virtqueue_pop(queue, memory, &chain, error);

	if (!found) {
		virtqueue_set_notifications(queue, memory, true);
		found = virtqueue_pop(queue, memory, &chain, error);
	}
	if (found <= 0)
		return found;
	virtqueue_set_notifications(queue, memory, false);
	if (chain.writable.bytes <= sizeof(struct virtio_vsock_hdr))
		return error_set(error, EPROTO, "a vsock buffer is too small");
	size_t written = connection ? write_packet(connection, &chain.writable)
				    : write_reset(vsock, &chain.writable);

	virtqueue_stage(queue, memory, chain.head, (uint32_t)written);
	return 1;
}

/* One packet from each in turn, so that no stream starves another. Returns 1 if more may go. */
static int send_round(struct vsock *vsock, struct error *error)
{
	struct vsock_connection *connection;
	int result = 0;

	if (vsock->resets.length && (result = send_packet(vsock, NULL, error)) <= 0)
		return result;
	LIST_FOREACH(connection, &vsock->connections, link)
		if (next_operation(connection) &&
		    (result = send_packet(vsock, connection, error)) <= 0)
			break;
	return result;
}

int vsock_flush(struct vsock *vsock, struct error *error)
{
	const struct virtqueue *queue = &vsock->device.state.queues[QUEUE_TO_ZONE];
	uint16_t used_before = queue->next_used;
	int result;

	while ((result = send_round(vsock, error)) > 0)
		continue;
	if (queue->next_used != used_before)
		virtio_deliver(&vsock->device, QUEUE_TO_ZONE);
	return result;
}

static struct vsock_connection *find_connection(const struct vsock *vsock,
						const struct virtio_vsock_hdr *header)
{
	bool is_request = header->op == VIRTIO_VSOCK_OP_REQUEST;
	struct vsock_connection *connection;

	if (header->type != VIRTIO_VSOCK_TYPE_STREAM || header->dst_cid != HOST_CID)
		return NULL;
	LIST_FOREACH(connection, &vsock->connections, link)
		if (connection->port == header->dst_port &&
		    is_request == (connection->phase == VSOCK_AWAITED) &&
		    (is_request || connection->flow.peer_port == header->src_port))
			return connection;
	return NULL;
}

static int receive_bytes(struct vsock *vsock, struct vsock_connection *connection, size_t length,
			 struct buffers *buffers, struct error *error)
{
	if (length > VSOCK_MAX_PAYLOAD_BYTES || !buffers_read(buffers, vsock->payload, length))
		return error_set(error, EPROTO, "a vsock packet has the wrong length");
	connection->flow.received += (uint32_t)length;
	if (!connection->handler->received ||
	    connection->flow.received - connection->flow.consumed > VSOCK_WINDOW_BYTES)
		return error_set(error, EPROTO, "a vsock connection sent more than it may");
	return length ? connection->handler->received(connection, vsock->payload, length, error)
		      : 0;
}

static int receive_packet(struct vsock *vsock, struct vsock_connection *connection,
			  const struct virtio_vsock_hdr *header, struct buffers *buffers,
			  struct error *error)
{
	connection->flow.peer_window = header->buf_alloc;
	connection->flow.peer_consumed = header->fwd_cnt;
	if (header->op == VIRTIO_VSOCK_OP_RW)
		return receive_bytes(vsock, connection, header->len, buffers, error);
	if (header->op == VIRTIO_VSOCK_OP_REQUEST) {
		connection->phase = VSOCK_REQUESTED;
		connection->flow.peer_port = header->src_port;
	} else if (header->op == VIRTIO_VSOCK_OP_CREDIT_REQUEST) {
		connection->owes_credit = true;
	} else if (header->op == VIRTIO_VSOCK_OP_RST ||
		   (header->op == VIRTIO_VSOCK_OP_SHUTDOWN && header->flags == SHUTDOWN_BOTH)) {
		vsock_close(vsock, connection);
		report_emptied(connection);
	}
	return 0;
}

static ssize_t serve(struct virtio_device *device, struct chain *chain, struct error *error)
{
	struct vsock *vsock = (struct vsock *)device;
	struct virtio_vsock_hdr header;

	if (!buffers_read(&chain->readable, &header, sizeof(header)))
		return error_set(error, EPROTO, "a vsock packet lacks its header");
	struct vsock_connection *connection = find_connection(vsock, &header);

	if (connection)
		return receive_packet(vsock, connection, &header, &chain->readable, error);
	if (header.op != VIRTIO_VSOCK_OP_RST)
		queue_reset(vsock, header.dst_port, header.src_port);
	return 0;
}

static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	if (queue == QUEUE_FROM_ZONE && virtio_serve(device, queue, serve, error) < 0)
		return -1;
	return vsock_flush((struct vsock *)device, error);
}

void vsock_init(struct vsock *vsock)
{
	static const struct virtio_kind kind = {VIRTIO_ID_VSOCK, QUEUE_SIZES, notify};

	vsock->config.guest_cid = VSOCK_GUEST_CID;
	vsock->device = (struct virtio_device){
		.kind = &kind, .config = &vsock->config, .config_bytes = sizeof(vsock->config)};
}
