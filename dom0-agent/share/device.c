#include "share/device.h"

#include <linux/virtio_ring.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/fd_passing.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/throttle.h"
#include "base/watch.h"
#include "protocol/share.h"
#include "share/fs/saving.h"
#include "share/fs/server.h"

#define MAX_JOBS (SHARE_QUEUES * SHARE_QUEUE_SIZE)
#define BATCH_WAIT_MS 4

struct queue {
	struct virtqueue ring;
	uint16_t told_used; /* next_used at the last chance of an interrupt */
};

struct job {
	struct request request;
	struct queue *queue;
	struct job *next_spare;
	bool is_open; /* taken, and not finished */
	struct chain chain;
};

/* The start of a saved state. The server's own part follows. */
struct saved_queues {
	struct saved_queue {
		uint16_t next_available, next_used;
		uint8_t is_open[SHARE_QUEUE_SIZE]; /* by the head of each chain */
	} each[SHARE_QUEUES];
};

static struct {
	int vmm, call_fd;
	struct guest_memory memory;
	struct share_tally_row *row;
	struct throttle operations, bytes;
	struct queue queues[SHARE_QUEUES];
	struct job *jobs[MAX_JOBS + 1], *spare_jobs;
	struct byte_queue state; /* as it comes in */
	size_t job_count;
	struct backlog_waiter barrier;
	bool is_asked_to_settle, is_settling;
	bool has_ended;
	struct error failure; /* its code is 0 until then */
} device;

static void finish(struct request *request, uint32_t written)
{
	struct job *job = (struct job *)request;

	virtqueue_push(&job->queue->ring, &device.memory, &job->chain, written);
	job->is_open = false;
	job->next_spare = device.spare_jobs;
	device.spare_jobs = job;
}

/*
 * If the server could be made to write a queue's count of offers, a zone that does not run could
 * keep it filling pages without end.
 */
static bool covers_offers(const void *start, size_t length)
{
	uint64_t address = (uint64_t)((const char *)start - device.memory.base);

	for (size_t i = 0; i < SHARE_QUEUES; i++) {
		uint64_t count =
			device.queues[i].ring.available + offsetof(struct vring_avail, idx);

		if (address < count + sizeof(uint16_t) && count < address + length)
			return true;
	}
	return false;
}

/* Takes the next, or with a head that is not -1, that. Returns 1, 0 if there was none, or -1. */
static int take_chain(struct queue *queue, int head, struct error *error)
{
	if (!device.spare_jobs && device.job_count > MAX_JOBS)
		return error_set(error, EPROTO, "more requests are open than its queues hold");
	if (!device.spare_jobs)
		device.spare_jobs = device.jobs[device.job_count++] =
			memory_zeroed(sizeof(struct job));

	struct job *job = device.spare_jobs;
	int found = head < 0 ? virtqueue_pop(&queue->ring, &device.memory, &job->chain, error)
			     : virtqueue_pop_again(&queue->ring, &device.memory, (uint16_t)head,
						   &job->chain, error);

	if (found <= 0)
		return found;
	for (int i = 0; i < job->chain.writable.count; i++)
		if (covers_offers(job->chain.writable.parts[i].iov_base,
				  job->chain.writable.parts[i].iov_len))
			return error_set(error, EPROTO, "a buffer lies over a queue");
	device.spare_jobs = job->next_spare;
	job->queue = queue;
	job->is_open = true;
	job->request.data = job->chain.readable;
	job->request.room = job->chain.writable;
	job->request.finish = finish;
	atomic_fetch_add_explicit(&device.row->requests, 1, memory_order_relaxed);
	return server_take(&job->request, error) ? -1 : 1;
}

/* One ring's worth at most. Returns 1 if there may be more, 0 if the zone will ring, or -1. */
static int serve_queue(struct queue *queue, struct error *error)
{
	int found = queue->ring.is_ready;

	virtqueue_set_notifications(&queue->ring, &device.memory, false);
	for (uint32_t count = 0; found > 0 && count < queue->ring.size; count++) {
		if ((found = take_chain(queue, -1, error)))
			continue;
		virtqueue_set_notifications(&queue->ring, &device.memory, true);
		found = take_chain(queue, -1, error);
	}
	return found;
}

static void interrupt_zone(void)
{
	bool is_wanted = false;

	for (struct queue *queue = device.queues; queue < device.queues + SHARE_QUEUES; queue++) {
		if (queue->told_used != queue->ring.next_used)
			is_wanted |= virtqueue_wants_interrupt(&queue->ring, &device.memory,
							       queue->told_used);
		queue->told_used = queue->ring.next_used;
	}
	if (is_wanted)
		(void)eventfd_write(device.call_fd, 1);
}

static void charge(size_t bytes)
{
	throttle_charge(&device.operations, 1);
	if (bytes)
		throttle_charge(&device.bytes, bytes);
	if (!throttle_is_exceeded(&device.operations) &&
	    !(bytes && throttle_is_exceeded(&device.bytes)))
		return;
	interrupt_zone();
	throttle_wait(&device.operations);
	throttle_wait(&device.bytes);
}

static int tell_vmm(enum share_message_kind kind, int fd)
{
	struct share_message message = {.kind = kind};

	return fd_passing_send(device.vmm, &message, sizeof(message), &fd, fd >= 0) < 0 ? -1 : 0;
}

static void tell_settled(struct backlog_waiter *waiter)
{
	(void)waiter;
	device.is_settling = false;
	(void)tell_vmm(SHARE_SETTLE, -1);
}

static int take_rings(const struct share_message *message, struct error *error)
{
	for (size_t i = 0; i < SHARE_QUEUES; i++) {
		const struct share_ring *given = &message->rings[i];
		struct virtqueue *ring = &device.queues[i].ring;

		*ring = (struct virtqueue){
			.descriptors = given->descriptors,
			.available = given->available,
			.used = given->used,
			.size = (uint32_t)given->size,
			.has_indirect = message->features & 1 << VIRTIO_RING_F_INDIRECT_DESC,
			.has_event_index = message->features & 1 << VIRTIO_RING_F_EVENT_IDX,
		};
		if (virtqueue_enable(ring, &device.memory, SHARE_QUEUE_SIZE, error))
			return -1;
	}
	for (size_t i = 0; i < SHARE_QUEUES; i++) {
		const struct virtqueue *ring = &device.queues[i].ring;
		size_t bytes = sizeof(struct vring_used) +
			       ring->size * sizeof(struct vring_used_elem) +
			       ring->has_event_index * sizeof(uint16_t);

		if (covers_offers(device.memory.base + ring->used, bytes))
			return error_set(error, EPROTO, "the zone's queues overlap");
	}
	return 0;
}

static int restore(struct error *error)
{
	struct saved_queues saved;

	if (device.state.length < sizeof(saved))
		return error_set(error, EBADMSG, "its saved state is cut short");
	memcpy(&saved, byte_queue_front(&device.state), sizeof(saved));
	byte_queue_drop(&device.state, sizeof(saved));
	if (saving_read(&device.state, error))
		return -1;
	byte_queue_clear(&device.state);
	for (size_t i = 0; i < SHARE_QUEUES; i++) {
		struct queue *queue = &device.queues[i];

		queue->ring.next_available = saved.each[i].next_available;
		queue->told_used = queue->ring.next_used = saved.each[i].next_used;
		for (int head = 0; head < SHARE_QUEUE_SIZE; head++)
			if (saved.each[i].is_open[head] && take_chain(queue, head, error) < 0)
				return -1;
	}
	return 0;
}

static void send_piece(enum share_message_kind kind, const char *bytes, size_t length)
{
	static struct share_packet packet;

	packet.message.kind = kind;
	memcpy(packet.bytes, bytes, length);
	(void)fd_passing_send(device.vmm, &packet, sizeof(packet.message) + length, NULL, 0);
}

static void save(void)
{
	struct byte_queue state = {0};
	struct saved_queues saved = {0};
	struct error error = {0};
	bool has_failed = saving_write(&state, &error);

	interrupt_zone();
	for (size_t i = 0; i < SHARE_QUEUES; i++) {
		saved.each[i].next_available = device.queues[i].ring.next_available;
		saved.each[i].next_used = device.queues[i].ring.next_used;
	}
	for (struct job **job = device.jobs; job < device.jobs + device.job_count; job++)
		if ((*job)->is_open)
			saved.each[(*job)->queue - device.queues].is_open[(*job)->chain.head] =
				true;
	send_piece(SHARE_STATE, (const char *)&saved, sizeof(saved));
	for (size_t at = 0; !has_failed && at < state.length; at += SHARE_PIECE_BYTES)
		send_piece(SHARE_STATE, byte_queue_front(&state) + at,
			   MIN(state.length - at, SHARE_PIECE_BYTES));
	byte_queue_clear(&state);
	send_piece(SHARE_SAVE, error.message, has_failed ? strlen(error.message) : 0);
}

/* Returns its kind, or 0 if the VMM is gone. */
static uint32_t obey_vmm(void)
{
	static struct share_packet packet;
	const struct share_message *message = &packet.message;
	ssize_t length = fd_passing_receive(device.vmm, &packet, sizeof(packet), NULL, 0) -
			 (ssize_t)sizeof(*message);
	bool has_begun = device.queues[0].ring.is_ready;

	if (length < 0) {
		device.has_ended = true;
	} else if (message->kind == SHARE_STATE && !has_begun) {
		byte_queue_append(&device.state, packet.bytes, (size_t)length);
		device.has_ended = device.state.length > SHARE_MAX_STATE_BYTES;
	} else if (message->kind == SHARE_RINGS && !has_begun) {
		device.has_ended = take_rings(message, &device.failure) ||
				   (device.state.length && restore(&device.failure));
	} else if (message->kind == SHARE_SETTLE) {
		device.is_asked_to_settle = true;
	}
	return device.has_ended ? 0 : message->kind;
}

static void take_message(void *owner, uint32_t events)
{
	(void)owner;
	(void)events;
	if (obey_vmm() == SHARE_SAVE) {
		save();
		for (uint32_t kind = SHARE_SAVE; kind && kind != SHARE_GO_ON;)
			kind = obey_vmm();
	}
	if (device.is_asked_to_settle && !device.is_settling && !device.has_ended) {
		device.is_settling = true;
		device.barrier.wake = tell_settled;
		server_settle(&device.barrier);
	}
	device.is_asked_to_settle = false;
}

/* The queues are looked at after every wait. The eventfd is never read: each signal is an edge. */
static void hear_doorbell(void *owner, uint32_t events)
{
	(void)owner;
	(void)events;
}

int device_serve(struct error *error)
{
	for (struct watch_batch batch; !device.has_ended; watch_dispatch(&batch)) {
		/* What the zone has forgotten comes first, as it may hold files open. */
		int urgent = serve_queue(&device.queues[0], error);
		int ordinary = urgent < 0 ? -1 : serve_queue(&device.queues[1], error);

		if (ordinary < 0)
			return error_wrap(error, "the zone broke the protocol");

		int timeout_ms = server_tick();

		/* The zone can work on one half of them while the server works on the other. */
		uint16_t coming = (uint16_t)(server_count_coming() / 2);

		if (coming > 1) {
			virtqueue_ask_for_batch(&device.queues[1].ring, &device.memory, coming);
			timeout_ms = (int)MIN((unsigned int)timeout_ms, BATCH_WAIT_MS);
		}
		interrupt_zone();
		watch_wait(&batch, urgent || ordinary ? 0 : timeout_ms);
	}
	*error = device.failure;
	return error->code ? -1 : 0;
}

static void *map_and_close(int fd, size_t bytes)
{
	scoped_fd int own = fd;

	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, own, 0);
}

static int take_memory(struct error *error)
{
	struct share_message message;
	int fds[SHARE_MEMORY_FDS];

	if (fd_passing_receive(device.vmm, &message, sizeof(message), fds, SHARE_MEMORY_FDS) !=
		    sizeof(message) ||
	    message.kind != SHARE_MEMORY || message.row >= SHARE_MAX_SERVERS ||
	    fds[SHARE_MEMORY_FDS - 1] < 0)
		return error_set(error, EPROTO, "the VMM is gone, or of another release");
	device.memory.bytes = message.memory_bytes;
	device.memory.base =
		map_and_close(fds[SHARE_MEMORY_ZONE], guest_memory_end(&device.memory));

	struct share_tally *tally = map_and_close(fds[SHARE_MEMORY_TALLY], sizeof(*tally));

	if (device.memory.base == MAP_FAILED || tally == MAP_FAILED)
		return error_from_errno(error, "cannot map the zone's memory");
	device.row = &tally->servers[message.row];
	device.operations.per_second = message.operations_per_second;
	device.operations.shared = &tally->operations_paid_ns;
	device.bytes.per_second = message.bytes_per_second;
	device.bytes.shared = &tally->bytes_paid_ns;
	device.call_fd = fds[SHARE_MEMORY_CALL];
	for (size_t i = SHARE_MEMORY_KICKS; i < SHARE_MEMORY_FDS; i++)
		watch_set(fds[i], EPOLLIN | EPOLLET, hear_doorbell, NULL);
	return 0;
}

/* The VMM may learn that there are events, but not read them. */
static int show_events(int events_fd, struct error *error)
{
	scoped_fd int set = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event event = {.events = EPOLLIN};

	if (set < 0 || (events_fd >= 0 && epoll_ctl(set, EPOLL_CTL_ADD, events_fd, &event)) ||
	    tell_vmm(SHARE_WATCHING, set))
		return error_from_errno(error, "cannot tell the VMM of the host's changes");
	return 0;
}

int device_open(int vmm, struct settings wanted, struct error *error)
{
	device.vmm = vmm;
	if (watch_setup())
		return error_from_errno(error, "cannot make an epoll set");
	if (take_memory(error) || show_events(wanted.events_fd, error))
		return -1;
	watch_set(vmm, EPOLLIN, take_message, NULL);
	wanted.is_unsettled = &device.row->is_unsettled;
	wanted.charge = charge;
	return server_start(&wanted, error);
}
