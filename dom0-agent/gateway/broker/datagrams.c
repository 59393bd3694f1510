#include "gateway/broker/datagrams.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/asking/waiting.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/peers/sending.h"

#define IDLE_MS 60000
#define MIN_KEPT 1024
#define FIRST_CLIENT_PORT 1024

struct conversation {
	TAILQ_ENTRY(conversation) link; /* the longest idle comes first */
	struct tuple tuple;
	struct destination destination;
	union endpoint remote;
	int fd;		 /* -1 for a peer */
	bool is_inbound; /* then the socket is the published one, which others share */
	uint64_t active_ms;
};

static TAILQ_HEAD(, conversation) conversations = TAILQ_HEAD_INITIALIZER(conversations);
static uint64_t conversation_count;
static uint8_t payload[ALCOVE_NET_MTU];

static void touch(struct conversation *conversation)
{
	conversation->active_ms = clock_monotonic_ms();
	TAILQ_REMOVE(&conversations, conversation, link);
	TAILQ_INSERT_TAIL(&conversations, conversation, link);
}

static void end(struct conversation *conversation)
{
	if (!conversation->is_inbound)
		watch_close(&conversation->fd);
	TAILQ_REMOVE(&conversations, conversation, link);
	conversation_count--;
	free(conversation);
}

/* Nothing says when one is over, and most are brief, so the longest idle makes room. */
static struct conversation *add(struct conversation wanted)
{
	struct conversation *conversation = memory_zeroed(sizeof(*conversation));

	if (conversation_count >= MAX(broker.settings.limits.connections, MIN_KEPT))
		end(TAILQ_FIRST(&conversations));
	*conversation = wanted;
	TAILQ_INSERT_TAIL(&conversations, conversation, link);
	conversation_count++;
	broker.ledger->connections++;
	return conversation;
}

static struct conversation *find(struct tuple tuple)
{
	struct conversation *conversation;

	TAILQ_FOREACH(conversation, &conversations, link)
		if (!memcmp(&conversation->tuple, &tuple, sizeof(tuple)))
			break;
	return conversation;
}

static void pass_to_zone(struct conversation *conversation, const void *bytes, size_t length)
{
	touch(conversation);
	if (!budget_allowance(1))
		return;
	budget_count_in(length);
	broker_offer(WIRE_DATAGRAM, conversation->tuple, bytes, length);
}

static void hear_remote(void *owner, uint32_t events)
{
	struct conversation *conversation = owner;
	ssize_t length = recv(conversation->fd, payload, sizeof(payload), 0);

	(void)events;
	if (length >= 0)
		pass_to_zone(conversation, payload, (size_t)length);
	else if (errno != EAGAIN)
		broker_offer(WIRE_UNREACHABLE, conversation->tuple, NULL, 0);
}

static struct conversation *dial(struct conversation wanted)
{
	broker_report_allowed(&wanted.destination, NULL);
	if (wanted.destination.peer)
		return add(wanted);
	wanted.remote = bindings_endpoint(&wanted.destination);

	scoped_fd int fd = wanted.fd =
		socket(wanted.remote.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK, 0);

	if (connect(fd, &wanted.remote.any, sizeof(wanted.remote)))
		return NULL;

	struct conversation *conversation = add(wanted);

	watch_set(take_fd(&fd), EPOLLIN, hear_remote, conversation);
	return conversation;
}

/* NULL if the datagram was refused, or waits. */
static struct conversation *begin(const struct wire_message *message)
{
	struct conversation wanted = {.tuple = message->header.tuple, .fd = -1},
			    *conversation = NULL;
	struct destination *destination = &wanted.destination;
	enum verdict verdict = bindings_judge(wanted.tuple, PROTOCOL_UDP, NULL, destination);

	/* A name behind the proxy has no address, and the proxy carries no UDP. */
	if (broker.settings.site.proxy_port && destination->name[0] && !destination->has_address)
		budget_deny(destination, DENIAL_PROXY);
	else if (waiting_keep(message, destination, verdict, datagrams_send))
		return NULL;
	else if (verdict_allows(verdict))
		conversation = dial(wanted);
	else
		budget_deny_verdict(destination, verdict);
	if (!conversation)
		broker_offer(WIRE_UNREACHABLE, wanted.tuple, NULL, 0);
	return conversation;
}

void datagrams_send(const struct wire_message *message)
{
	struct conversation *conversation = find(message->header.tuple) ?: begin(message);

	if (!conversation)
		return;
	touch(conversation);
	if (!budget_allowance(1))
		return;
	/* An empty datagram says something too. */
	if (!budget_count_out(message->length ?: 1))
		budget_deny(&conversation->destination, DENIAL_LIMIT);
	else if (conversation->destination.peer)
		sending_post(&conversation->destination, ENVELOPE_DATAGRAM, conversation->tuple,
			     message->payload, message->length);
	else
		sendto(conversation->fd, message->payload, message->length, 0,
		       &conversation->remote.any, sizeof(conversation->remote));
}

void datagrams_take_from_peer(struct tuple tuple, const struct destination *source,
			      const void *bytes, size_t length)
{
	struct conversation *conversation = find(tuple);

	if (!conversation) {
		broker_report_caller(source);
		conversation = add(
			(struct conversation){.tuple = tuple, .destination = *source, .fd = -1});
	}
	pass_to_zone(conversation, bytes, length);
}

/* The gateway's low ports are its own services. */
static bool is_free(struct tuple tuple)
{
	return tuple.remote_port >=
		       (tuple.remote_address == ALCOVE_NET_GATEWAY ? FIRST_CLIENT_PORT : 1) &&
	       !find(tuple);
}

static struct conversation *find_or_add_client(struct conversation wanted)
{
	struct conversation *conversation;

	TAILQ_FOREACH(conversation, &conversations, link)
		if (conversation->fd == wanted.fd &&
		    !memcmp(&conversation->remote.v6, &wanted.remote.v6, sizeof(wanted.remote.v6)))
			return conversation;
	wanted.destination.address = endpoint_address(&wanted.remote.any);
	wanted.tuple.remote_address = bindings_show_client(&wanted.destination.address);
	/* Both families have the port in the same place. There are more ports than connections. */
	wanted.tuple.remote_port = ntohs(wanted.remote.v4.sin_port);
	while (!is_free(wanted.tuple))
		wanted.tuple.remote_port++;
	return add(wanted);
}

static void hear_client(void *owner, uint32_t events)
{
	struct conversation wanted = *(const struct conversation *)owner;
	ssize_t length = recvfrom(wanted.fd, payload, sizeof(payload), 0, &wanted.remote.any,
				  &(socklen_t){sizeof(wanted.remote)});
	struct conversation *conversation = length < 0 ? NULL : find_or_add_client(wanted);

	(void)events;
	if (conversation)
		pass_to_zone(conversation, payload, (size_t)length);
}

void datagrams_publish(int socket, uint16_t zone_port)
{
	struct conversation *pattern = memory_zeroed(sizeof(*pattern));

	pattern->tuple.zone_port = zone_port;
	pattern->destination = (struct destination){.protocol = PROTOCOL_UDP, .port = zone_port};
	pattern->fd = socket;
	pattern->is_inbound = true;
	watch_set(socket, EPOLLIN, hear_client, pattern);
}

/* One with a host is over too once a private network hides that host's address. */
static bool is_still_allowed(const struct conversation *conversation)
{
	if (!conversation->destination.peer &&
	    roster_covers(broker.roster, conversation->tuple.remote_address))
		return false;
	return conversation->is_inbound ||
	       verdict_allows(broker_decide(&conversation->destination));
}

void datagrams_review(void)
{
	for (struct conversation *each = TAILQ_FIRST(&conversations), *next; each; each = next) {
		next = TAILQ_NEXT(each, link);
		if (!is_still_allowed(each))
			end(each);
	}
}

int datagrams_tick(void)
{
	struct conversation *oldest = TAILQ_FIRST(&conversations);

	if (!oldest)
		return INT_MAX;

	uint64_t idle_ms = clock_monotonic_ms() - oldest->active_ms;

	if (idle_ms < IDLE_MS)
		return (int)(IDLE_MS - idle_ms);
	end(oldest);
	return 0;
}
