#include "vmm/devices/block.h"

#include <errno.h>
#include <linux/virtio_ids.h>
#include <unistd.h>

#define SECTOR_BYTES 512
#define QUEUE_SIZE 256
/* A request is served whole, so its size bounds a burst. */
#define MAX_SEGMENT_BYTES (128 << 10)
#define MAX_REQUEST_BYTES ((size_t)QUEUE_SIZE * MAX_SEGMENT_BYTES)

/* Each of the following returns a request's status, or -1 for what the zone cannot survive. */
static int status_of_errno(struct error *error)
{
	if (errno == EFAULT)
		return error_from_errno(error, "cannot reach the zone's memory");
	if (errno == ENOSPC || errno == EDQUOT)
		return error_set(error, ENOSPC, "cannot write the zone's disk");
	return VIRTIO_BLK_S_IOERR;
}

static int transfer(struct block *block, bool is_write, uint64_t sector, struct buffers data,
		    struct error *error)
{
	uint64_t capacity = block->sectors;

	if (data.bytes % SECTOR_BYTES || sector > capacity ||
	    data.bytes / SECTOR_BYTES > capacity - sector)
		return VIRTIO_BLK_S_IOERR;
	for (off_t offset = (off_t)(sector * SECTOR_BYTES); data.bytes;) {
		ssize_t done =
			(is_write ? pwritev : preadv)(block->fd, data.parts, data.count, offset);

		if (done <= 0)
			return done ? status_of_errno(error) : VIRTIO_BLK_S_IOERR;
		*(is_write ? &block->written_bytes : &block->read_bytes) += (uint64_t)done;
		buffers_skip(&data, (size_t)done);
		offset += done;
	}
	return VIRTIO_BLK_S_OK;
}

static void await_turn(struct block_throttles *throttles, size_t bytes)
{
	throttle_charge(&throttles->operations, 1);
	throttle_charge(&throttles->bytes, bytes);
	throttle_wait(&throttles->operations);
	throttle_wait(&throttles->bytes);
}

static int perform(struct block *block, const struct virtio_blk_outhdr *request,
		   const struct chain *chain, struct error *error)
{
	size_t bytes = chain->readable.bytes + chain->writable.bytes;

	if (bytes > MAX_REQUEST_BYTES)
		return VIRTIO_BLK_S_IOERR;
	if (block->throttles)
		await_turn(block->throttles, bytes);
	switch (request->type) {
	case VIRTIO_BLK_T_IN:
		return transfer(block, false, request->sector, chain->writable, error);
	case VIRTIO_BLK_T_OUT:
		if (block->mode == BLOCK_READ_ONLY)
			return VIRTIO_BLK_S_IOERR;
		return transfer(block, true, request->sector, chain->readable, error);
	case VIRTIO_BLK_T_FLUSH:
		if (block->mode != BLOCK_DURABLE)
			return VIRTIO_BLK_S_OK;
		return fdatasync(block->fd) < 0 ? status_of_errno(error) : VIRTIO_BLK_S_OK;
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

static ssize_t serve(struct virtio_device *device, struct chain *chain, struct error *error)
{
	struct virtio_blk_outhdr request;
	uint8_t *status = buffers_take_last(&chain->writable);

	if (!status || !buffers_read(&chain->readable, &request, sizeof(request)))
		return error_set(error, EPROTO, "a disk request lacks its header or its status");
	int result = perform((struct block *)device, &request, chain, error);

	if (result < 0)
		return -1;
	*status = (uint8_t)result;
	if (result == VIRTIO_BLK_S_OK && request.type == VIRTIO_BLK_T_IN)
		return (ssize_t)chain->writable.bytes + 1;
	return 1;
}

static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	return virtio_serve(device, queue, serve, error);
}

int block_init(struct block *block, int fd, enum block_mode mode, struct error *error)
{
	static const struct virtio_kind kind = {VIRTIO_ID_BLOCK, {QUEUE_SIZE}, notify};
	int feature = mode == BLOCK_READ_ONLY ? VIRTIO_BLK_F_RO : VIRTIO_BLK_F_FLUSH;
	off_t bytes = lseek(fd, 0, SEEK_END);

	if (bytes < 0)
		return error_from_errno(error, "cannot measure a disk");
	*block = (struct block){
		.device = {.kind = &kind,
			   .features = 1 << VIRTIO_BLK_F_SEG_MAX | 1 << VIRTIO_BLK_F_SIZE_MAX |
				       1 << feature,
			   .config = &block->config,
			   .config_bytes = sizeof(block->config)},
		/* The header and the status take a descriptor each. */
		.config = {.capacity = BLOCK_CLAIMED_BYTES / SECTOR_BYTES,
			   .size_max = MAX_SEGMENT_BYTES,
			   .seg_max = QUEUE_SIZE - 2},
		.fd = fd,
		.mode = mode,
		.sectors = (uint64_t)bytes / SECTOR_BYTES,
	};
	return 0;
}
