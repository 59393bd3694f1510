/*
 * alcove-gateway (protocol/gateway.h has the contract): a zone's broker, which has dom0's network,
 * holds the policy and never sees a frame. This is its loop. It exits once an ended zone's bytes
 * are delivered.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/jail.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/asking/waiting.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/confine.h"
#include "gateway/broker/datagrams.h"
#include "gateway/broker/dialling.h"
#include "gateway/broker/echoes.h"
#include "gateway/broker/mappings.h"
#include "gateway/broker/proxy.h"
#include "gateway/broker/relay.h"
#include "gateway/broker/resolver.h"
#include "gateway/broker/streams.h"
#include "gateway/broker/upstream.h"
#include "gateway/interceptor/interceptor.h"
#include "gateway/orders.h"
#include "gateway/peers/door.h"

#define TRUST_STORE "/etc/ssl/certs/ca-certificates.crt"
#define DRAIN_LOOK_MS 1000
#define DRAIN_IDLE_LOOKS 60
/* Far more than all the streams of a stack that is only slow can cause. */
#define MAX_OUTBOX_BYTES (32 << 20)

/* The delivery of what a zone had sent before it ended. */
static struct {
	uint64_t next_look_ms; /* 0 while the zone runs */
	uint64_t delivered;
	unsigned int idle_looks;
} drain;

static void begin_drain(void)
{
	drain.next_look_ms = clock_monotonic_ms() + DRAIN_LOOK_MS;
	for (uint32_t i = 0; i < broker.settings.published_count; i++)
		watch_close(&(int){GATEWAY_FD_FIRST_PUBLISHED + (int)i});
	door_outlive_zone();
	waiting_outlive_zone();
	watch_clear(broker.stack.fd);
	shutdown(broker.stack.fd, SHUT_RDWR);
	wire_flush(&broker.stack);
	streams_outlive_zone();
}

/* Counts looks and not time, so that a gateway that dom0 keeps waiting loses no patience. */
static int drain_tick(void)
{
	if (!drain.next_look_ms)
		return INT_MAX;

	uint64_t now_ms = clock_monotonic_ms();

	if (now_ms >= drain.next_look_ms) {
		uint64_t delivered = streams_count_delivered();

		drain.idle_looks = delivered == drain.delivered ? drain.idle_looks + 1 : 0;
		drain.delivered = delivered;
		drain.next_look_ms = now_ms + DRAIN_LOOK_MS;
	}
	if (drain.idle_looks == DRAIN_IDLE_LOOKS)
		streams_cut_all();
	if (!streams_are_left())
		_exit(EXIT_SUCCESS);
	return (int)(drain.next_look_ms - now_ms);
}

static void take_message(const struct wire_message *message)
{
	struct tuple tuple = message->header.tuple;
	bool is_query = tuple.remote_address == ALCOVE_NET_GATEWAY && tuple.remote_port == DNS_PORT;
	bool is_syn = message->header.kind == WIRE_SYN && tuple.remote_port;

	if (is_syn)
		streams_take_notes(message);
	if (is_syn && is_query)
		askers_accept(tuple, resolver_ask);
	else if (is_syn)
		dialling_begin(message);
	else if (message->header.kind == WIRE_NOTES)
		streams_take_notes(message);
	else if (message->header.kind == WIRE_REST)
		streams_take_rest(message);
	else if (message->header.kind == WIRE_DATAGRAM && is_query)
		resolver_ask((struct asker){.tuple = tuple}, message->payload, message->length);
	else if (message->header.kind == WIRE_DATAGRAM)
		datagrams_send(message);
	else if (message->header.kind == WIRE_ECHO)
		echoes_send(message);
	else
		broker.ledger->malformed++;
}

static void hear_stack(void *unused, uint32_t events)
{
	static struct wire_message message;
	int received = events == EPOLLOUT ? 0 : wire_receive(&broker.stack, &message);

	(void)unused;
	if (received)
		wire_close_fds(&message);
	if (received > 0)
		take_message(&message);
	else if (received)
		begin_drain();
	if (events & EPOLLOUT)
		wire_flush(&broker.stack);
}

static void take_turn(void)
{
	struct watch_batch batch;
	int (*const ticks[])(void) = {waiting_tick, upstream_tick, datagrams_tick, streams_tick,
				      orders_tick,  mappings_tick, drain_tick};
	int timeout_ms = INT_MAX;

	for (size_t i = 0; i < ARRAY_LENGTH(ticks); i++) {
		int wanted_ms = ticks[i]();

		timeout_ms = MIN(timeout_ms, MAX(wanted_ms, 0));
	}
	if (broker.stack.outbox.length > MAX_OUTBOX_BYTES)
		_exit(EXIT_FAILURE);
	if (!drain.next_look_ms)
		watch_set(broker.stack.fd, EPOLLIN | (broker.stack.outbox.length ? EPOLLOUT : 0),
			  hear_stack, NULL);
	watch_wait(&batch, timeout_ms < INT_MAX ? timeout_ms : -1);
	watch_dispatch(&batch);
}

static int prepare_interceptor(struct error *error)
{
	if (!broker.settings.ca.certificate[0])
		return 0;
	if (!&interceptor)
		return error_set(error, EINVAL, "a zone with a CA needs alcove-gateway-tls");
	return interceptor.setup(&broker.settings.ca, TRUST_STORE, error);
}

static void tell_agent(const char *text)
{
	(void)!pwrite(STDERR_FILENO, text, strlen(text), 0);
}

/* Returns only if it cannot start. */
static int run_broker(struct error *error)
{
	const struct gateway_settings *settings = &broker.settings;

	broker.stack.fd = GATEWAY_FD_LINK;
	if (fcntl(GATEWAY_FD_LINK, F_SETFL, O_NONBLOCK) < 0)
		return error_set(error, EINVAL, "only alcove-agent can start this program");
	if (watch_setup() < 0)
		return error_from_errno(error, "cannot watch the stack");
	if (broker_load(error) || upstream_open(error) || proxy_locate(error) ||
	    relay_setup(error) || prepare_interceptor(error))
		return -1;
	echoes_open();
	jail_name_refusals(tell_agent);
	if (confine_broker(settings->broker_uid, error))
		return -1;
	orders_open();
	for (uint32_t i = 0; i < settings->published_count; i++)
		(settings->published[i].is_udp ? datagrams_publish : dialling_publish)(
			GATEWAY_FD_FIRST_PUBLISHED + (int)i, settings->published[i].zone_port);
	for (;;)
		take_turn();
}

int main(void)
{
	struct error error;

	(void)signal(SIGPIPE, SIG_IGN);
	run_broker(&error);
	errx(EXIT_FAILURE, "%s", error.message);
}
