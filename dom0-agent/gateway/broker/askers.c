#include "gateway/broker/askers.h"

#include <errno.h>
#include <string.h>

#include "base/byte_queue.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/dns_message.h"

#define MAX_CONNECTIONS 256
#define READ_BYTES 1024
/* So many replies can pile up for a zone that does not read them. */
#define MAX_OPEN_QUERIES 16
#define MAX_QUERY_BYTES 4096

/* Each is served only from the loop, so that no reply leads back into the resolver. */
static struct connection {
	uint64_t used; /* orders them; 0 for a free place */
	int fd;
	struct tuple tuple;
	askers_callback *ask;
	struct byte_queue in, out;
	unsigned int open_queries;
	bool has_ended;
} connections[MAX_CONNECTIONS];

static uint64_t uses;

static void end(struct connection *connection)
{
	shutdown(connection->fd, SHUT_RDWR);
	watch_close(&connection->fd);
	byte_queue_clear(&connection->in);
	byte_queue_clear(&connection->out);
	*connection = (struct connection){0};
}

static bool wants_query(const struct connection *connection)
{
	return !connection->out.length && connection->open_queries < MAX_OPEN_QUERIES;
}

/* False if it is broken. */
static bool send_replies(struct connection *connection)
{
	struct byte_queue *out = &connection->out;
	ssize_t sent =
		out->length ? send(connection->fd, byte_queue_front(out), out->length, MSG_NOSIGNAL)
			    : 0;

	if (sent > 0)
		byte_queue_drop(out, (size_t)sent);
	return sent >= 0 || errno == EAGAIN;
}

/* Returns 1 if it got further, 0 if it must wait, and -1 if the connection is of no use. */
static int take_query(struct connection *connection)
{
	struct byte_queue *in = &connection->in;
	const uint8_t *front = in->length ? (const uint8_t *)byte_queue_front(in) : NULL;
	size_t length = in->length < NS_INT16SZ ? 0 : ns_get16(front);
	char bytes[READ_BYTES];

	if (length > MAX_QUERY_BYTES) {
		broker.ledger->malformed++;
		return -1;
	}
	if (in->length >= NS_INT16SZ + length) {
		connection->open_queries++;
		connection->ask((struct asker){connection->tuple, true}, front + NS_INT16SZ,
				length);
		byte_queue_drop(in, NS_INT16SZ + length);
		return 1;
	}

	ssize_t received = recv(connection->fd, bytes, sizeof(bytes), 0);

	if (received < 0)
		return errno == EAGAIN ? 0 : -1;
	connection->has_ended = !received;
	byte_queue_append(in, bytes, (size_t)received);
	return received > 0;
}

static void serve(void *owner, uint32_t events);

/* Which brings another turn as soon as there is room to write. */
static void watch_again(struct connection *connection)
{
	watch_set(connection->fd, EPOLLIN | EPOLLOUT | EPOLLET, serve, connection);
}

static void serve(void *owner, uint32_t events)
{
	struct connection *connection = owner;
	int result = send_replies(connection) ? 0 : -1;

	(void)events;
	connection->used = ++uses;
	if (!result && wants_query(connection))
		result = take_query(connection);
	if (result < 0 ||
	    (connection->has_ended && !connection->open_queries && !connection->out.length))
		end(connection);
	else if (result)
		watch_again(connection);
}

void askers_accept(struct tuple tuple, askers_callback *ask)
{
	struct connection *place = connections;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair)) {
		broker_reset(tuple);
		return;
	}
	/* The stack alone keeps its end, so that a connection that it drops ends here too. */
	wire_send_fds(&broker.stack, (struct wire_header){WIRE_ACCEPT, tuple}, pair, 2);
	close(pair[0]);
	for (struct connection *each = place; place->used && each < connections + MAX_CONNECTIONS;
	     each++)
		if (each->used < place->used)
			place = each;
	if (place->used)
		end(place);
	*place = (struct connection){.used = ++uses, .fd = pair[1], .tuple = tuple, .ask = ask};
	watch_again(place);
}

void askers_reply(struct asker asker, const uint8_t *reply, size_t length)
{
	if (!asker.is_stream) {
		if (length)
			broker_offer(WIRE_DATAGRAM, asker.tuple, reply, length);
		return;
	}
	for (struct connection *each = connections; each < connections + MAX_CONNECTIONS; each++) {
		if (!each->open_queries ||
		    memcmp(&each->tuple, &asker.tuple, sizeof(asker.tuple)) != 0)
			continue;
		each->open_queries--;
		byte_queue_append(&each->out, &(uint16_t){htons((uint16_t)length)},
				  length ? NS_INT16SZ : 0);
		byte_queue_append(&each->out, reply, length);
		watch_again(each);
		return;
	}
}
