#include "vmm/session/orders.h"

#include <errno.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "vmm/session/rest.h"

#define scoped_queue __attribute__((cleanup(byte_queue_clear)))
#define MAX_UNREAD_BYTES (4 * (size_t)ALCOVE_MAX_SPEC_BYTES)

int orders_send(struct session *session, enum alcove_order order, uint32_t process,
		const void *payload, size_t length, struct error *error)
{
	struct alcove_init_header header = {order, process, (uint32_t)length};
	struct byte_queue *queue =
		session->is_init_ready ? &session->channel.outgoing : &session->held_orders;

	if (queue->length > MAX_UNREAD_BYTES)
		return error_set(error, EAGAIN, "the zone does not answer; remove it with rm -f");
	rest_note_order(session, order);
	byte_queue_append(queue, &header, sizeof(header));
	byte_queue_append(queue, payload, length);
	return 0;
}

static int append_spec(struct byte_queue *payload, int spec_fd, struct error *error)
{
	off_t length = lseek(spec_fd, 0, SEEK_END);

	if (length < 0 || length > ALCOVE_MAX_SPEC_BYTES)
		return error_set(error, EINVAL, "the process spec is missing or too large");

	scoped_memory char *spec = memory_resize(NULL, (size_t)length + 1);

	if (pread(spec_fd, spec, (size_t)length, 0) != length)
		return error_set(error, EIO, "cannot read the process spec");
	byte_queue_append(payload, spec, (size_t)length);
	return 0;
}

int orders_send_spec(struct session *session, enum alcove_order order, uint32_t process,
		     int spec_fd, struct error *error)
{
	scoped_queue struct byte_queue spec = {0};

	return append_spec(&spec, spec_fd, error)
		       ?: orders_send(session, order, process, spec.storage, spec.length, error);
}

void orders_send_first(struct session *session, enum alcove_order order, const void *payload,
		       size_t length)
{
	struct byte_queue later = session->held_orders;
	struct error ignored;

	session->held_orders = (struct byte_queue){0};
	(void)orders_send(session, order, 0, payload, length, &ignored);
	byte_queue_append(&session->held_orders, later.storage, later.length);
	byte_queue_clear(&later);
}

static struct alcove_wake make_wake(void)
{
	struct alcove_wake wake = {.realtime_ns = clock_realtime_ns()};

	arc4random_buf(wake.seed, sizeof(wake.seed));
	return wake;
}

void orders_wake(struct session *session)
{
	struct alcove_wake wake = make_wake();
	struct error error;

	(void)orders_send(session, ALCOVE_ORDER_WAKE, 0, &wake, sizeof(wake), &error);
}

int orders_go_on(struct session *session, int spec_fd, const struct spec *identity,
		 struct error *error)
{
	scoped_queue struct byte_queue payload = {0};
	struct alcove_wake wake = make_wake();

	byte_queue_append(&payload, &wake, sizeof(wake));
	byte_queue_append(&payload, identity->bytes, identity->length);
	return append_spec(&payload, spec_fd, error)
		       ?: orders_send(session, ALCOVE_ORDER_GO_ON, 0, payload.storage,
				      payload.length, error);
}

void orders_begin(struct session *session)
{
	struct byte_queue *held = &session->held_orders;

	orders_wake(session);
	vsock_send(&session->channel, held->storage, held->length);
	byte_queue_clear(held);
}
