/* Follows virtio 1.2, "Free Page Reporting". */
#include "vmm/devices/balloon.h"

#include <alcove/driver.h>
#include <linux/virtio_balloon.h>
#include <linux/virtio_ids.h>
#include <stdlib.h>
#include <sys/ioctl.h>

/* Linux numbers only the queues that it uses; the first two inflate and deflate. */
#define QUEUE_REPORTS 2
#define UNUSED_QUEUE_SIZE 2
#define REPORT_QUEUE_SIZE 32
/* Each discard interrupts every CPU of the host, and empties its TLB. */
#define DISCARDS_PER_SECOND 200

static int compare_starts(const void *left, const void *right)
{
	const char *first = ((const struct iovec *)left)->iov_base;
	const char *second = ((const struct iovec *)right)->iov_base;

	return (first > second) - (first < second);
}

/* Neighbours are joined into one discard. */
static ssize_t serve(struct virtio_device *device, struct chain *chain, struct error *error)
{
	struct balloon *balloon = (struct balloon *)device;
	const struct iovec *end = chain->writable.parts + chain->writable.count;

	(void)error;
	qsort(chain->writable.parts, (size_t)chain->writable.count, sizeof(*end), compare_starts);
	for (const struct iovec *part = chain->writable.parts; part < end;) {
		const char *start = part->iov_base;
		struct alcove_memory_range range = {
			.address = (uint64_t)(start - device->memory->base)};

		for (; part < end && part->iov_base == start + range.bytes; part++)
			range.bytes += part->iov_len;
		throttle_charge(&balloon->throttle, 1);
		throttle_wait(&balloon->throttle);
		/* A report is a hint, and one that the driver refuses just frees nothing. */
		(void)ioctl(balloon->zone_fd, ALCOVE_IOCTL_DISCARD, &range);
	}
	balloon->reports++;
	balloon->has_caught_up = chain->writable.count < REPORT_QUEUE_SIZE;
	return 0;
}

static int notify(struct virtio_device *device, unsigned int queue, struct error *error)
{
	return queue == QUEUE_REPORTS ? virtio_serve(device, queue, serve, error) : 0;
}

void balloon_init(struct balloon *balloon, int zone_fd)
{
	static const struct virtio_kind kind = {
		VIRTIO_ID_BALLOON,
		{UNUSED_QUEUE_SIZE, UNUSED_QUEUE_SIZE, REPORT_QUEUE_SIZE},
		notify};

	/* With no configuration, the wanted size reads as 0. */
	*balloon = (struct balloon){
		.device = {.kind = &kind, .features = 1 << VIRTIO_BALLOON_F_REPORTING},
		.throttle.per_second = DISCARDS_PER_SECOND,
		.zone_fd = zone_fd};
}
