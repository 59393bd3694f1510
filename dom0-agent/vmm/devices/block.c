#include "vmm/devices/block.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <unistd.h>

#define SECTOR_BYTES 512
#define QUEUE_SIZE 256
/* A request is served whole, so its size bounds a burst. */
#define MAX_SEGMENT_BYTES (128 << 10)
#define MAX_REQUEST_BYTES ((size_t)QUEUE_SIZE * MAX_SEGMENT_BYTES)
#define MAX_DISCARD_SECTORS (1U << 21)
#define PAGE_SECTORS 8
/* What a request counts as, beside its bytes. */
#define REQUEST_WORK_BYTES (8 << 10)

static bool is_within(const struct block *block, uint64_t sector, uint64_t count)
{
	return sector <= block->sectors && count <= block->sectors - sector;
}

static ssize_t write_when_there_is_room(struct block *block, struct buffers data, off_t offset)
{
	struct shortage *shortage = block->group->shortage;

	for (;; shortage_await_disk(shortage)) {
		if (shortage_allows_write(shortage, block->fd, offset, data.bytes)) {
			ssize_t done = pwritev(block->fd, data.parts, data.count, offset);

			if (done >= 0 || (errno != ENOSPC && errno != EDQUOT))
				return done;
		}
		if (block->is_doomed)
			return 0;
	}
}

/* Each of the following returns a request's status, or -1 for what the zone cannot survive. */
static int transfer(struct block *block, bool is_write, uint64_t sector, struct buffers data,
		    struct error *error)
{
	if (data.bytes % SECTOR_BYTES || !is_within(block, sector, data.bytes / SECTOR_BYTES))
		return VIRTIO_BLK_S_IOERR;
	for (off_t offset = (off_t)(sector * SECTOR_BYTES); data.bytes;) {
		ssize_t done = is_write ? write_when_there_is_room(block, data, offset)
					: preadv(block->fd, data.parts, data.count, offset);

		if (done < 0 && errno == EFAULT)
			return error_from_errno(error, "cannot reach the zone's memory");
		if (done <= 0)
			return VIRTIO_BLK_S_IOERR;
		*(is_write ? &block->group->written_bytes : &block->group->read_bytes) +=
			(uint64_t)done;
		buffers_skip(&data, (size_t)done);
		offset += done;
	}
	return VIRTIO_BLK_S_OK;
}

/* A discard is a hint, so a file system that cannot make holes does not fail it. */
static int discard(const struct block *block, struct buffers data)
{
	struct virtio_blk_discard_write_zeroes range;

	if (data.bytes != sizeof(range) || !buffers_read(&data, &range, sizeof(range)) ||
	    range.num_sectors > MAX_DISCARD_SECTORS ||
	    !is_within(block, range.sector, range.num_sectors))
		return VIRTIO_BLK_S_IOERR;
	if (range.flags)
		return VIRTIO_BLK_S_UNSUPP;
	(void)fallocate(block->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			(off_t)(range.sector * SECTOR_BYTES),
			(off_t)range.num_sectors * SECTOR_BYTES);
	return VIRTIO_BLK_S_OK;
}

static int dispatch(struct block *block, const struct virtio_blk_outhdr *request,
		    const struct chain *chain, struct error *error)
{
	bool is_writable = block->mode != BLOCK_READ_ONLY;

	switch (request->type) {
	case VIRTIO_BLK_T_IN:
		return transfer(block, false, request->sector, chain->writable, error);
	case VIRTIO_BLK_T_OUT:
		return is_writable ? transfer(block, true, request->sector, chain->readable, error)
				   : VIRTIO_BLK_S_IOERR;
	case VIRTIO_BLK_T_DISCARD:
		return is_writable ? discard(block, chain->readable) : VIRTIO_BLK_S_IOERR;
	case VIRTIO_BLK_T_FLUSH:
		return block->mode == BLOCK_DURABLE && !block->is_doomed && fdatasync(block->fd) < 0
			       ? VIRTIO_BLK_S_IOERR
			       : VIRTIO_BLK_S_OK;
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

static int perform(struct block *block, const struct virtio_blk_outhdr *request,
		   const struct chain *chain, struct error *error)
{
	struct block_group *group = block->group;
	size_t bytes = chain->readable.bytes + chain->writable.bytes;

	if (bytes > MAX_REQUEST_BYTES)
		return VIRTIO_BLK_S_IOERR;
	group->work_bytes += bytes + REQUEST_WORK_BYTES;
	group->serving++;
	throttle_charge(&group->operations, 1);
	throttle_charge(&group->bytes, bytes);
	throttle_wait(&group->operations);
	throttle_wait(&group->bytes);

	int status = dispatch(block, request, chain, error);

	group->serving--;
	return status;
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

int block_init(struct block *block, struct block_group *group, int fd, enum block_mode mode,
	       struct error *error)
{
	static const struct virtio_kind kind = {VIRTIO_ID_BLOCK, {QUEUE_SIZE}, notify};
	int features = mode == BLOCK_READ_ONLY
			       ? 1 << VIRTIO_BLK_F_RO
			       : 1 << VIRTIO_BLK_F_FLUSH | 1 << VIRTIO_BLK_F_DISCARD;
	off_t bytes = lseek(fd, 0, SEEK_END);

	if (bytes < 0)
		return error_from_errno(error, "cannot measure a disk");
	*block = (struct block){
		.device = {.kind = &kind,
			   .features = 1 << VIRTIO_BLK_F_SEG_MAX | 1 << VIRTIO_BLK_F_SIZE_MAX |
				       features,
			   .config = &block->config,
			   .config_bytes = sizeof(block->config)},
		/* The header and the status take a descriptor each. */
		.config = {.capacity = BLOCK_CLAIMED_BYTES / SECTOR_BYTES,
			   .size_max = MAX_SEGMENT_BYTES,
			   .seg_max = QUEUE_SIZE - 2,
			   .max_discard_sectors = MAX_DISCARD_SECTORS,
			   .max_discard_seg = 1,
			   .discard_sector_alignment = PAGE_SECTORS},
		.group = group,
		.fd = fd,
		.mode = mode,
		.sectors = (uint64_t)bytes / SECTOR_BYTES,
	};
	return 0;
}
