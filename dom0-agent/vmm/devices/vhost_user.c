#include "vmm/devices/vhost_user.h"

#include <linux/vhost_types.h>
#include <string.h>

#include "base/fd_passing.h"

#define PROTOCOL_VERSION 1

enum request {
	SET_FEATURES = 2,
	SET_OWNER = 3,
	SET_MEM_TABLE = 5,
	SET_VRING_NUM = 8,
	SET_VRING_ADDR = 9,
	SET_VRING_BASE = 10,
	SET_VRING_KICK = 12,
	SET_VRING_CALL = 13,
};

struct memory_table {
	uint32_t region_count;
	uint32_t padding;
	uint64_t guest_address;
	uint64_t bytes;
	uint64_t user_address; /* what the addresses of rings are relative to */
	uint64_t file_offset;
};

struct header {
	uint32_t request;
	uint32_t flags;
	uint32_t length;
};

static int send_request(int socket, enum request request, const void *payload, size_t length,
			int fd)
{
	struct {
		struct header header;
		char payload[sizeof(struct memory_table) + sizeof(struct vhost_vring_addr)];
	} message = {.header = {request, PROTOCOL_VERSION, (uint32_t)length}};

	memcpy(message.payload, payload, length);
	length += sizeof(message.header);
	return fd_passing_send(socket, &message, length, &fd, fd >= 0) == (ssize_t)length ? 0 : -1;
}

/* One region spans the device window too: a zone that points into it kills only its own server. */
int vhost_user_start(int socket, uint64_t features, const struct guest_memory *memory, int zone_fd)
{
	struct memory_table table = {.region_count = 1, .bytes = guest_memory_end(memory)};

	if (send_request(socket, SET_OWNER, "", 0, -1) ||
	    send_request(socket, SET_FEATURES, &features, sizeof(features), -1))
		return -1;
	return send_request(socket, SET_MEM_TABLE, &table, sizeof(table), zone_fd);
}

int vhost_user_start_queue(int socket, uint32_t index, const struct virtqueue *queue, int kick_fd,
			   int call_fd)
{
	struct vhost_vring_state size = {index, queue->size}, base = {index, 0};
	struct vhost_vring_addr rings = {.index = index,
					 .desc_user_addr = queue->descriptors,
					 .used_user_addr = queue->used,
					 .avail_user_addr = queue->available};
	uint64_t which = index;

	if (send_request(socket, SET_VRING_NUM, &size, sizeof(size), -1) ||
	    send_request(socket, SET_VRING_BASE, &base, sizeof(base), -1) ||
	    send_request(socket, SET_VRING_ADDR, &rings, sizeof(rings), -1) ||
	    send_request(socket, SET_VRING_CALL, &which, sizeof(which), call_fd))
		return -1;
	return send_request(socket, SET_VRING_KICK, &which, sizeof(which), kick_fd);
}
