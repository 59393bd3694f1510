#include "vmm/devices/block.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"

#define SECTOR_BYTES 512
#define QUEUE_SIZE 256
/* A request is served whole, so its size bounds a burst. */
#define MAX_SEGMENT_BYTES (128 << 10)
#define MAX_REQUEST_BYTES ((size_t)QUEUE_SIZE * MAX_SEGMENT_BYTES)
#define MAX_DISCARD_SECTORS (1U << 21)
#define PAGE_SECTORS 8
#define PAGE_BYTES (PAGE_SECTORS * SECTOR_BYTES)
/* What a request counts as, beside its bytes. */
#define REQUEST_WORK_BYTES (8 << 10)
#define MAX_RISKED_BYTES (1 << 20)
#define THREAD_STACK_BYTES (128 << 10)
#define THREAD_LINGER_NS (20 * NS_PER_MS)

static bool is_within(const struct block *block, uint64_t sector, uint64_t count)
{
	return sector <= block->sectors && count <= block->sectors - sector;
}

/*
 * ext4 cannot say whether a write would wait, and some file systems cannot say it of a read. As few
 * do, a run's first ones take their chance, and a start needs no thread.
 */
static bool may_risk(struct block *block, size_t bytes)
{
	return (block->risked_bytes += bytes) <= MAX_RISKED_BYTES;
}

/* Only what one layer has in a row. */
static ssize_t read_some(struct block *block, struct buffers data, off_t offset)
{
	size_t room = data.bytes;
	int fd = block->layers.fds[disk_layers_find(&block->layers, (uint64_t)offset, &room)];
	struct iovec clipped = {data.parts->iov_base, room};

	while (data.count > 1 && data.bytes > room)
		data.bytes -= data.parts[--data.count].iov_len;
	if (data.bytes > room)
		data = (struct buffers){&clipped, 1, room};

	ssize_t done =
		preadv2(fd, data.parts, data.count, offset, block->is_handed_over ? 0 : RWF_NOWAIT);

	if (done < 0 && errno == EOPNOTSUPP && may_risk(block, data.bytes))
		return preadv2(fd, data.parts, data.count, offset, 0);
	return done;
}

static bool lacks_room(void)
{
	return errno == ENOSPC || errno == EDQUOT;
}

static ssize_t write_some(struct disk_layers *layers, struct buffers data, off_t offset)
{
	if (disk_layers_prepare(layers, (uint64_t)offset, data.bytes))
		return -1;

	ssize_t done = pwritev(disk_layers_top(layers), data.parts, data.count, offset);

	if (done <= 0)
		return done;
	/* A block that is left half written must not become the top's, so all is tried again. */
	if (layers->count > 1 && (size_t)done < data.bytes && (offset + done) % DISK_BLOCK_BYTES) {
		errno = ENOSPC;
		return -1;
	}
	disk_layers_note(layers, (uint64_t)offset, (size_t)done);
	return done;
}

static ssize_t write_when_there_is_room(struct block *block, struct buffers data, off_t offset)
{
	struct shortage *shortage = block->group->shortage;

	if (!block->is_handed_over && !may_risk(block, data.bytes))
		return 0;
	for (;; shortage_await_disk(shortage)) {
		if (shortage_allows_write(shortage, disk_layers_top(&block->layers), offset,
					  data.bytes)) {
			ssize_t done = write_some(&block->layers, data, offset);

			if (done >= 0 || !lacks_room())
				return done;
		}
		if (block->is_doomed || !block->is_handed_over)
			return 0;
	}
}

/* The front of the data. Each part may lie in a page more than its size says. */
static struct buffers take_step(struct buffers data, struct iovec *clipped, size_t *touched_bytes)
{
	struct buffers step = {data.parts, 0, 0};

	for (*touched_bytes = 0; step.count < data.count; step.count++) {
		size_t bytes = data.parts[step.count].iov_len;

		if (*touched_bytes + bytes + PAGE_BYTES > SHORTAGE_STEP_BYTES)
			break;
		*touched_bytes += bytes + PAGE_BYTES;
		step.bytes += bytes;
	}
	if (step.bytes)
		return step;
	*clipped = (struct iovec){data.parts[step.count].iov_base,
				  MIN(data.parts[step.count].iov_len, SHORTAGE_STEP_BYTES / 2)};
	*touched_bytes = SHORTAGE_STEP_BYTES;
	return (struct buffers){clipped, 1, clipped->iov_len};
}

static ssize_t move_some(struct block *block, bool is_write, struct buffers data, off_t offset)
{
	struct shortage *shortage = block->group->shortage;
	struct iovec clipped;
	size_t touched_bytes;
	struct buffers step = take_step(data, &clipped, &touched_bytes);

	for (; !shortage_allows_touch(shortage, touched_bytes); shortage_await_touch(shortage))
		if (!block->is_handed_over)
			return 0;
	return (is_write ? write_when_there_is_room : read_some)(block, step, offset);
}

/*
 * Each of the following returns a request's status, -1 for what the zone cannot survive, or on a
 * vCPU's thread VIRTIO_NOT_NOW. The disk's thread then does the whole request again.
 */
static int transfer(struct block *block, bool is_write, uint64_t sector, struct buffers data,
		    struct error *error)
{
	size_t bytes = data.bytes;

	if (bytes % SECTOR_BYTES || !is_within(block, sector, bytes / SECTOR_BYTES))
		return VIRTIO_BLK_S_IOERR;
	for (off_t offset = (off_t)(sector * SECTOR_BYTES); data.bytes;) {
		ssize_t done = move_some(block, is_write, data, offset);

		if (done < 0 && errno == EFAULT)
			return error_from_errno(error, "cannot reach the zone's memory");
		if (done <= 0)
			return block->is_handed_over ? VIRTIO_BLK_S_IOERR : VIRTIO_NOT_NOW;
		buffers_skip(&data, (size_t)done);
		offset += done;
	}
	*(is_write ? &block->group->written_bytes : &block->group->read_bytes) += bytes;
	return VIRTIO_BLK_S_OK;
}

/* A discard is a hint, so a file system that cannot make holes does not fail it. */
static int discard(struct block *block, struct buffers data)
{
	struct virtio_blk_discard_write_zeroes range;

	if (data.bytes != sizeof(range) || !buffers_read(&data, &range, sizeof(range)) ||
	    range.num_sectors > MAX_DISCARD_SECTORS ||
	    !is_within(block, range.sector, range.num_sectors))
		return VIRTIO_BLK_S_IOERR;
	if (range.flags)
		return VIRTIO_BLK_S_UNSUPP;
	if (!block->is_handed_over)
		return VIRTIO_NOT_NOW;
	if (!fallocate(disk_layers_top(&block->layers), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		       (off_t)(range.sector * SECTOR_BYTES),
		       (off_t)range.num_sectors * SECTOR_BYTES))
		disk_layers_note(&block->layers, range.sector * SECTOR_BYTES,
				 (uint64_t)range.num_sectors * SECTOR_BYTES);
	return VIRTIO_BLK_S_OK;
}

/* A disposable disk is still used again by a restart, which needs its map. */
static int flush(struct block *block)
{
	bool is_durable = block->mode == BLOCK_DURABLE;

	if (block->is_doomed || (!is_durable && block->layers.count == 1))
		return VIRTIO_BLK_S_OK;
	if (!block->is_handed_over)
		return VIRTIO_NOT_NOW;
	while (disk_layers_flush(&block->layers, is_durable)) {
		if (!lacks_room() || block->is_doomed)
			return VIRTIO_BLK_S_IOERR;
		shortage_await_disk(block->group->shortage);
	}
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
		return flush(block);
	default:
		return VIRTIO_BLK_S_UNSUPP;
	}
}

/* A deferred request is read from the ring again, and the zone may have made it larger since. */
static void charge(struct block *block, size_t bytes)
{
	struct block_group *group = block->group;
	size_t unpaid = bytes - (block->is_deferred ? MIN(bytes, block->charged_bytes) : 0);

	group->work_bytes += unpaid + (block->is_deferred ? 0 : REQUEST_WORK_BYTES);
	throttle_charge(&group->operations, !block->is_deferred);
	throttle_charge(&group->bytes, unpaid);
	block->charged_bytes = bytes;
}

static int perform(struct block *block, const struct virtio_blk_outhdr *request,
		   const struct chain *chain, struct error *error)
{
	struct block_group *group = block->group;
	size_t bytes = chain->readable.bytes + chain->writable.bytes;

	if (bytes > MAX_REQUEST_BYTES)
		return VIRTIO_BLK_S_IOERR;
	charge(block, bytes);
	if (!block->is_handed_over &&
	    (throttle_is_exceeded(&group->operations) || throttle_is_exceeded(&group->bytes)))
		return VIRTIO_NOT_NOW;
	group->serving++;
	if (block->is_handed_over) {
		throttle_wait(&group->operations);
		throttle_wait(&group->bytes);
	}

	int status = dispatch(block, request, chain, error);

	group->serving--;
	return status;
}

static ssize_t serve(struct virtio_device *device, struct chain *chain, struct error *error)
{
	struct block *block = (struct block *)device;
	struct virtio_blk_outhdr request;
	uint8_t *status = buffers_take_last(&chain->writable);

	if (!status || !buffers_read(&chain->readable, &request, sizeof(request)))
		return error_set(error, EPROTO, "a disk request lacks its header or its status");
	int result = perform(block, &request, chain, error);

	block->is_deferred = result == VIRTIO_NOT_NOW;
	if (result < 0)
		return result;
	*status = (uint8_t)result;
	if (result == VIRTIO_BLK_S_OK && request.type == VIRTIO_BLK_T_IN)
		return (ssize_t)chain->writable.bytes + 1;
	return 1;
}

/* Lets go of the device's lock for each request, so that no doorbell waits for the disk. */
static int empty_ring(struct block *block, struct error *error)
{
	struct virtio_device *device = &block->device;
	struct virtqueue *ring = &device->state.queues[0];
	struct chain chain;
	int found = 0;

	while (block->announced &&
	       (found = virtqueue_pop(ring, device->memory, &chain, error)) > 0) {
		block->announced--;
		pthread_mutex_unlock(device->lock);
		ssize_t written = serve(device, &chain, error);

		pthread_mutex_lock(device->lock);
		if (written < 0) {
			found = -1;
			break;
		}
		/* The zone may have reset the device meanwhile. */
		if (ring->is_ready) {
			virtqueue_push(ring, device->memory, &chain, (uint32_t)written);
			virtio_interrupt(device, 0);
		}
	}
	block->is_handed_over = block->is_deferred = false;
	return MIN(found, 0);
}

static void *run_thread(void *argument)
{
	struct block *block = argument;
	struct error error;

	pthread_mutex_lock(block->device.lock);
	while (block->is_handed_over) {
		if (empty_ring(block, &error) < 0)
			block->group->fail(&error);

		struct timespec due =
			clock_timespec(clock_read_ns(CLOCK_MONOTONIC) + THREAD_LINGER_NS);

		if (!block->is_quiescing)
			pthread_cond_clockwait(&block->changed, block->device.lock, CLOCK_MONOTONIC,
					       &due);
	}
	block->has_thread = false;
	pthread_cond_broadcast(&block->changed);
	pthread_mutex_unlock(block->device.lock);
	return NULL;
}

static bool start_thread(struct block *block)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	block->has_thread = !pthread_create(&thread, &attributes, run_thread, block);
	pthread_attr_destroy(&attributes);
	return block->has_thread;
}

static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	struct block *block = (struct block *)device;

	/* A zone could refill its ring by reading its disk, and so go on while it is paused. */
	block->announced = device->state.queues[0].size;
	if (block->is_handed_over)
		return 0;
	if (virtio_serve(device, queue, serve, error) < 0)
		return -1;
	if (!block->is_deferred)
		return 0;
	block->is_handed_over = true;
	pthread_cond_broadcast(&block->changed);
	/* If dom0 has no thread to give, the vCPU waits after all. */
	return block->has_thread || start_thread(block) ? 0 : empty_ring(block, error);
}

void block_quiesce(struct block *block)
{
	pthread_mutex_lock(block->device.lock);
	block->is_quiescing = true;
	pthread_cond_broadcast(&block->changed);
	while (block->has_thread)
		pthread_cond_wait(&block->changed, block->device.lock);
	block->is_quiescing = false;
	pthread_mutex_unlock(block->device.lock);
}

int block_flush(struct block *block, struct error *error)
{
	if (block->mode != BLOCK_READ_ONLY &&
	    disk_layers_flush(&block->layers, block->mode == BLOCK_DURABLE))
		return error_from_errno(error, "cannot flush the zone's disk");
	return 0;
}

int block_replace_layers(struct block *block, const int *fds, size_t count, struct error *error)
{
	struct disk_layers old = block->layers, fresh;

	if (disk_layers_map(&fresh, fds, count, error))
		return -1;
	block->layers = fresh;
	for (size_t i = 0; i < old.count; i++)
		close(old.fds[i]);
	disk_layers_unmap(&old);
	return 0;
}

int block_init(struct block *block, struct block_group *group, const int *fds, size_t count,
	       enum block_mode mode, struct error *error)
{
	static const struct virtio_kind kind = {VIRTIO_ID_BLOCK, {QUEUE_SIZE}, notify};
	int features = mode == BLOCK_READ_ONLY
			       ? 1 << VIRTIO_BLK_F_RO
			       : 1 << VIRTIO_BLK_F_FLUSH | 1 << VIRTIO_BLK_F_DISCARD;
	struct disk_layers layers;

	if (disk_layers_map(&layers, fds, count, error))
		return -1;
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
		.layers = layers,
		.mode = mode,
		.sectors = layers.bytes / SECTOR_BYTES,
	};
	return 0;
}
