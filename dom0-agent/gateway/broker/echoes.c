#include "gateway/broker/echoes.h"

#include <fcntl.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <stdlib.h>

#include "base/byte_queue.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "gateway/asking/waiting.h"
#include "gateway/broker/bindings.h"
#include "gateway/broker/broker.h"
#include "gateway/broker/budget.h"
#include "gateway/broker/proxy.h"
#include "gateway/peers/sending.h"

#define GROUPS_PATH "/proc/sys/net/ipv4/ping_group_range"
#define MAX_GROUPS_BYTES 64
#define MAX_AWAITED 256
#define PADDING_BYTES 56

/* Both families lay it out alike. The kernel fills in the identifier and the checksum. */
struct ping {
	struct icmphdr header;
	uint8_t padding[PADDING_BYTES];
};

/* By our own sequence number. */
static struct awaited {
	bool is_open;
	uint16_t sequence;
	struct tuple tuple;
	struct in6_addr address;
	struct byte_queue payload;
} awaited[MAX_AWAITED];

static int ipv4_socket = -1, ipv6_socket = -1;

static void hear_reply(void *owner, uint32_t events)
{
	union endpoint sender = {0};
	struct ping reply;
	ssize_t length = recvfrom(*(int *)owner, &reply, sizeof(reply), 0, &sender.any,
				  &(socklen_t){sizeof(sender)});

	(void)events;
	if (length < (ssize_t)sizeof(reply.header))
		return;

	uint16_t sequence = ntohs(reply.header.un.echo.sequence);
	struct awaited *echo = &awaited[sequence % MAX_AWAITED];
	struct in6_addr address = endpoint_address(&sender.any);

	if (!echo->is_open || echo->sequence != sequence ||
	    !IN6_ARE_ADDR_EQUAL(&address, &echo->address))
		return;
	budget_count_in((size_t)length);
	broker_offer(WIRE_ECHO, echo->tuple, byte_queue_front(&echo->payload),
		     echo->payload.length);
	echo->is_open = false;
	byte_queue_clear(&echo->payload);
}

/* Debian 12 gives these sockets to no group. Root's may have them, since root has raw ones. */
static gid_t find_pinging_group(void)
{
	struct error ignored;
	scoped_memory char *range =
		file_read_text(AT_FDCWD, GROUPS_PATH, MAX_GROUPS_BYTES, &ignored);
	char *rest;

	if (!range)
		return 0;

	unsigned long first = strtoul(range, &rest, 10), last = strtoul(rest, NULL, 10);

	if (first <= last)
		return (gid_t)first;
	file_write_text(AT_FDCWD, GROUPS_PATH, "0 0", &ignored);
	return 0;
}

/* A raw socket would let a subverted broker send any packet, and read all of dom0's ICMP. */
void echoes_open(void)
{
	gid_t own = getegid();

	if (setegid(find_pinging_group()))
		return;
	ipv4_socket = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, IPPROTO_ICMP);
	ipv6_socket = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, IPPROTO_ICMPV6);
	if (setegid(own))
		abort();
	if (ipv4_socket >= 0)
		watch_set(ipv4_socket, EPOLLIN, hear_reply, &ipv4_socket);
	if (ipv6_socket >= 0)
		watch_set(ipv6_socket, EPOLLIN, hear_reply, &ipv6_socket);
}

static void ping(const struct wire_message *request, const struct in6_addr *address)
{
	static uint16_t sequence;
	struct awaited *echo = &awaited[++sequence % MAX_AWAITED];
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);
	union endpoint target = endpoint_make(address, 0);
	struct ping ours = {.header = {.type = is_ipv4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST,
				       .un.echo.sequence = htons(sequence)}};

	byte_queue_clear(&echo->payload);
	*echo = (struct awaited){true, sequence, request->header.tuple, *address, {0}};
	byte_queue_append(&echo->payload, request->payload, request->length);
	sendto(is_ipv4 ? ipv4_socket : ipv6_socket, &ours, sizeof(ours), 0, &target.any,
	       sizeof(target));
}

static bool admits(const struct destination *destination, enum verdict verdict, size_t length)
{
	/* A rule for TCP leads only through the proxy, so it must not let a ping go round it. */
	if ((destination->name[0] || destination->has_address) && proxy_for(destination))
		budget_deny(destination, DENIAL_PROXY);
	else if (!verdict_allows(verdict))
		budget_deny_verdict(destination, verdict);
	else if (!budget_count_out(destination->peer ? length + 1 : sizeof(struct ping)))
		budget_deny(destination, DENIAL_LIMIT);
	else
		return true;
	return false;
}

static void judge(const struct wire_message *request)
{
	struct tuple tuple = request->header.tuple;
	struct destination destination;
	/* The ports of its tuple are not the host's. */
	enum verdict verdict =
		bindings_judge((struct tuple){.remote_address = tuple.remote_address},
			       PROTOCOL_ICMP, NULL, &destination);

	if (waiting_keep(request, &destination, verdict, echoes_send))
		return;
	if (admits(&destination, verdict, request->length)) {
		broker_report_allowed(&destination, NULL);
		if (destination.peer)
			sending_post(&destination, ENVELOPE_ECHO, tuple, request->payload,
				     request->length);
		else
			ping(request, &destination.address);
	} else {
		broker_offer(WIRE_PROHIBITED, tuple, NULL, 0);
	}
}

void echoes_send(const struct wire_message *request)
{
	struct tuple tuple = request->header.tuple;

	if (tuple.remote_address == ALCOVE_NET_GATEWAY)
		broker_offer(WIRE_ECHO, tuple, request->payload, request->length);
	else if (budget_allowance(1))
		judge(request);
}
