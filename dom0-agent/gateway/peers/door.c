#include "gateway/peers/door.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "base/scope.h"
#include "base/watch.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/datagrams.h"
#include "gateway/broker/dialling.h"
#include "gateway/peers/sending.h"

static bool has_zone_ended;

/* The listener keeps a caller back until it has spoken, and an envelope is sent in one piece. */
static void accept_caller(void *unused, uint32_t events)
{
	uint8_t bytes[sizeof(struct envelope)];
	struct envelope envelope;
	scoped_fd int fd = accept4(broker.door.listener, NULL, NULL, SOCK_NONBLOCK);
	ssize_t length = recv(fd, bytes, sizeof(bytes), 0);
	const struct roster_peer *peer =
		length < 0 ? NULL
			   : envelope_open(broker.roster, bytes, (size_t)length, true, &envelope);

	(void)unused;
	(void)events;
	if (peer) {
		struct destination source = bindings_of_peer(peer, PROTOCOL_TCP, envelope.port);

		dialling_take_caller(take_fd(&fd), &source, peer->address);
	} else if (length >= 0) {
		broker.ledger->malformed++;
	}
}

static void hear_datagram(void *unused, uint32_t events)
{
	static uint8_t bytes[ALCOVE_NET_MTU]; /* more than UDP can carry */
	struct envelope envelope;
	ssize_t received = recv(broker.door.datagrams, bytes, sizeof(bytes), 0);

	(void)unused;
	(void)events;
	if (received < 0)
		return;

	const struct roster_peer *peer =
		envelope_open(broker.roster, bytes, (size_t)received, false, &envelope);

	if (!peer) {
		broker.ledger->malformed++;
		return;
	}

	const uint8_t *payload = bytes + sizeof(envelope);
	size_t length = (size_t)received - sizeof(envelope);
	struct tuple tuple = {peer->address, envelope.sender_port, envelope.port, 0};
	struct destination source = bindings_of_peer(peer, PROTOCOL_UDP, envelope.port);

	if (envelope.kind == ENVELOPE_DATAGRAM) {
		datagrams_take_from_peer(tuple, &source, payload, length);
	} else if (envelope.kind == ENVELOPE_ECHO) {
		sending_post(&source, ENVELOPE_ECHO_REPLY, tuple, payload, length);
	} else if (budget_allowance(1)) {
		budget_count_in(length);
		broker_offer(WIRE_ECHO, tuple, payload, length);
	}
}

static void close_door(void)
{
	watch_close(&broker.door.listener);
	watch_close(&broker.door.datagrams);
}

bool door_take_roster(int file, int listener, int datagrams)
{
	free(broker.roster);
	if (!(broker.roster = roster_read(file)))
		return false;
	if (listener >= 0) {
		close_door();
		broker.door = (struct broker_door){listener, datagrams};
		watch_set(listener, EPOLLIN, accept_caller, NULL);
		watch_set(datagrams, EPOLLIN, hear_datagram, NULL);
	}
	if (!broker.roster->network_count || has_zone_ended) {
		close_door();
		return true;
	}
	return broker.door.listener >= 0;
}

void door_outlive_zone(void)
{
	has_zone_ended = true;
	close_door();
}
