/* The ends of the TCP connections that leave a zone: seeing their last bytes off, or a reset. */
#include <alcove/network.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/scope.h"
#include "init/network.h"
#include "policy/prefix.h"
#include "protocol/tcp_sockets.h"

#define PATIENCE_MS 5000
/* A gateway gives up on a stalled peer by itself, and sooner. */
#define GATEWAY_PATIENCE_MS 90000
#define LONGEST_PAUSE_MS 50

struct backlog {
	uint64_t bytes; /* unsent or unacknowledged; a FIN counts as one */
	bool is_for_gateway;
};

/* Far cheaper than a search of the sockets, and most short runs have none. */
static bool has_tcp_sockets(void)
{
	scoped_fd int file = open("/proc/net/sockstat", O_RDONLY | O_CLOEXEC);
	char text[256] = "";

	return read(file, text, sizeof(text) - 1) < 0 || !strstr(text, " alloc 0 ");
}

static struct in6_addr address_of(const struct inet_diag_msg *socket, const uint32_t *words)
{
	struct in6_addr address = address_from_ipv4(ntohl(words[0]));

	if (socket->idiag_family == AF_INET6)
		memcpy(&address, words, sizeof(address));
	return address;
}

static bool leaves_zone(const struct inet_diag_msg *socket)
{
	struct in6_addr from = address_of(socket, socket->id.idiag_src);
	struct in6_addr to = address_of(socket, socket->id.idiag_dst);

	return !IN6_ARE_ADDR_EQUAL(&from, &to) &&
	       !(IN6_IS_ADDR_V4MAPPED(&to) && to.s6_addr[12] == IN_LOOPBACKNET);
}

static void count(const struct inet_diag_msg *socket, void *context)
{
	struct in6_addr from = address_of(socket, socket->id.idiag_src);
	struct in6_addr behind_gateway = address_from_ipv4(ALCOVE_NET_ZONE);
	struct backlog *backlog = context;

	if (!leaves_zone(socket))
		return;
	backlog->bytes += socket->idiag_wqueue;
	backlog->is_for_gateway |=
		socket->idiag_wqueue && IN6_ARE_ADDR_EQUAL(&from, &behind_gateway);
}

static struct backlog measure_backlog(void)
{
	struct backlog backlog = {0};

	(void)tcp_sockets_visit(count, &backlog);
	return backlog;
}

static void reset(const struct inet_diag_msg *socket, void *unused)
{
	(void)unused;
	if (leaves_zone(socket))
		(void)tcp_sockets_reset(socket);
}

static void reset_if_sending(const struct inet_diag_msg *socket, void *unused)
{
	if (socket->idiag_wqueue)
		reset(socket, unused);
}

void network_reset_connections(void)
{
	if (has_tcp_sockets())
		(void)tcp_sockets_visit(reset, NULL);
}

static void tell_gateway(void)
{
	struct in6_addr address = address_from_ipv4(ALCOVE_NET_GATEWAY);
	union endpoint gateway = endpoint_make(&address, ALCOVE_NET_ENDING_PORT);
	scoped_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	sendto(fd, "", 0, 0, &gateway.any, sizeof(gateway));
}

void network_flush(void)
{
	if (!has_tcp_sockets())
		return;

	struct backlog backlog = measure_backlog();
	uint64_t least = backlog.bytes;
	/* The sum of the pauses, since the clock also runs while dom0 holds the zone up. */
	int stalled_ms = 0;

	if (backlog.is_for_gateway)
		tell_gateway();
	for (int pause_ms = 1; backlog.bytes; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
		stalled_ms = backlog.bytes < least ? 0 : stalled_ms + pause_ms;
		least = MIN(least, backlog.bytes);
		if (stalled_ms > (backlog.is_for_gateway ? GATEWAY_PATIENCE_MS : PATIENCE_MS)) {
			(void)tcp_sockets_visit(reset_if_sending, NULL);
			return;
		}
		poll(NULL, 0, pause_ms);
		backlog = measure_backlog();
	}
}
