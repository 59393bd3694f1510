#include "gateway/broker/resolver.h"

#include <ares.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"

#define MAX_LOOKUPS 128
#define UPSTREAM_TIMEOUT_MS 2000
#define UPSTREAM_TRIES 2

struct lookup {
	struct tuple asker;
	struct dns_query query;
	struct destination destination;
};

static ares_channel channel;
static unsigned int lookup_count;

static void serve_socket(void *owner, uint32_t events)
{
	int fd = (int)(intptr_t)owner;

	ares_process_fd(channel, events & ~EPOLLOUT ? fd : ARES_SOCKET_BAD,
			events & EPOLLOUT ? fd : ARES_SOCKET_BAD);
}

static void watch_socket(void *unused, int fd, int wants_read, int wants_write)
{
	(void)unused;
	if (wants_read || wants_write)
		watch_set(fd, (wants_read ? EPOLLIN : 0) | (wants_write ? EPOLLOUT : 0),
			  serve_socket, (void *)(intptr_t)fd);
	else
		watch_clear(fd);
}

/* With no search domains, since a name that they complete is not the one that was allowed. */
int resolver_open(struct error *error)
{
	struct ares_options options = {.sock_state_cb = watch_socket,
				       .timeout = UPSTREAM_TIMEOUT_MS,
				       .tries = UPSTREAM_TRIES,
				       .lookups = "fb"};
	int status =
		ares_init_options(&channel, &options,
				  ARES_OPT_SOCK_STATE_CB | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
					  ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS);

	if (status != ARES_SUCCESS)
		return error_set(error, EIO, "cannot read the resolver's settings: %s",
				 ares_strerror(status));
	return 0;
}

static void reply(struct lookup *lookup, enum dns_result result, const uint32_t *addresses,
		  size_t count)
{
	dns_query_answer(&lookup->query, result, addresses, count);
	wire_send(broker.stack_fd, WIRE_DATAGRAM, lookup->asker, lookup->query.bytes,
		  lookup->query.length);
}

static void reply_with_open_addresses(struct lookup *lookup, const struct ares_addrinfo_node *node)
{
	enum verdict verdict = VERDICT_NO_RULE;
	uint32_t addresses[DNS_MAX_ANSWERS];
	size_t count = 0;

	for (; node && count < DNS_MAX_ANSWERS; node = node->ai_next) {
		struct in6_addr address = endpoint_address(node->ai_addr);

		bindings_locate(&lookup->destination, &address);
		verdict = broker_decide(&lookup->destination);
		if (verdict_allows(verdict))
			addresses[count++] = bindings_add(&lookup->destination);
	}
	if (!count)
		budget_deny_verdict(&lookup->destination, verdict);
	reply(lookup, count ? DNS_FOUND : DNS_NO_SUCH_NAME, addresses, count);
}

static void finish(void *argument, int status, int timeouts, struct ares_addrinfo *found)
{
	scoped_memory struct lookup *lookup = argument;
	bool is_absent =
		status == ARES_SUCCESS || status == ARES_ENOTFOUND || status == ARES_ENODATA;

	(void)timeouts;
	lookup_count--;
	if (status == ARES_SUCCESS && found->nodes)
		reply_with_open_addresses(lookup, found->nodes);
	else
		reply(lookup, is_absent ? DNS_NO_SUCH_NAME : DNS_SERVER_FAILURE, NULL, 0);
	if (found)
		ares_freeaddrinfo(found);
}

static void look_up(struct lookup *lookup)
{
	/* Behind a proxy the name is the proxy's to resolve. */
	if (broker.settings.site.proxy_port) {
		broker_report_allowed(&lookup->destination, NULL);
		reply(lookup, DNS_FOUND, &(uint32_t){bindings_add(&lookup->destination)}, 1);
	} else if (lookup_count == MAX_LOOKUPS || !budget_count_out(strlen(lookup->query.name))) {
		budget_deny(&lookup->destination, DENIAL_LIMIT);
		reply(lookup, DNS_SERVER_FAILURE, NULL, 0);
	} else {
		lookup_count++;
		broker_report_allowed(&lookup->destination, NULL);
		ares_getaddrinfo(channel, lookup->query.name, NULL,
				 &(struct ares_addrinfo_hints){.ai_family = AF_UNSPEC}, finish,
				 memcpy(memory_zeroed(sizeof(*lookup)), lookup, sizeof(*lookup)));
	}
}

void resolver_ask(const struct wire_message *message)
{
	struct lookup lookup = {.asker = message->header.tuple,
				.destination.protocol = PROTOCOL_DNS};

	if (!dns_query_parse(message->payload, message->length, &lookup.query)) {
		broker.ledger->malformed++;
		return;
	}
	memcpy(lookup.destination.name, lookup.query.name, sizeof(lookup.query.name));

	enum verdict verdict = broker_decide(&lookup.destination);

	if (!lookup.query.name[0]) {
		broker.ledger->malformed++;
		reply(&lookup, DNS_NO_SUCH_NAME, NULL, 0);
	} else if (!verdict_allows(verdict)) {
		budget_deny_verdict(&lookup.destination, verdict);
		reply(&lookup, DNS_NO_SUCH_NAME, NULL, 0);
	} else if (!lookup.query.wants_ipv4) {
		reply(&lookup, DNS_FOUND, NULL, 0);
	} else {
		look_up(&lookup);
	}
}

int resolver_tick(void)
{
	struct timeval left;

	if (!lookup_count)
		return INT_MAX;
	ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
	return ares_timeout(channel, NULL, &left)
		       ? (int)(left.tv_sec * 1000 + left.tv_usec / 1000 + 1)
		       : INT_MAX;
}
