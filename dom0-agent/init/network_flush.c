/* The ends of the TCP connections that leave a zone: seeing their last bytes off, or a reset. */
#include <alcove/network.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/scope.h"
#include "init/network.h"
#include "policy/prefix.h"

#define PATIENCE_MS 5000
/* A gateway gives up on a stalled peer by itself, and sooner. */
#define GATEWAY_PATIENCE_MS 90000
#define LONGEST_PAUSE_MS 50
#define CONNECTED_STATES                                                                           \
	(1 << TCP_ESTABLISHED | 1 << TCP_CLOSE_WAIT | 1 << TCP_FIN_WAIT1 | 1 << TCP_CLOSING |      \
	 1 << TCP_LAST_ACK | 1 << TCP_FIN_WAIT2 | 1 << TCP_SYN_RECV)

struct backlog {
	uint64_t bytes; /* unsent or unacknowledged; a FIN counts as one */
	bool is_for_gateway;
};

typedef void socket_visitor(const struct inet_diag_msg *socket, struct backlog *backlog);

/* Far cheaper than a search of the sockets, and most short runs have none. */
static bool has_tcp_sockets(void)
{
	scoped_fd int file = open("/proc/net/sockstat", O_RDONLY | O_CLOEXEC);
	char text[256] = "";

	return read(file, text, sizeof(text) - 1) < 0 || !strstr(text, " alloc 0 ");
}

static int ask_kernel(uint16_t type, uint16_t flags, struct inet_diag_req_v2 body)
{
	scoped_fd int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {{sizeof(request), type, NLM_F_REQUEST | flags, 0, 0}, body};

	request.body.sdiag_protocol = IPPROTO_TCP;
	return send(kernel, &request, sizeof(request), 0) < 0 ? -1 : take_fd(&kernel);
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

static void visit_family(uint8_t family, socket_visitor *visit, struct backlog *backlog)
{
	scoped_fd int kernel =
		ask_kernel(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
			   (struct inet_diag_req_v2){.sdiag_family = family,
						     .idiag_states = CONNECTED_STATES});
	_Alignas(struct nlmsghdr) char batch[8192];

	for (ssize_t left; (left = recv(kernel, batch, sizeof(batch), 0)) > 0;)
		for (struct nlmsghdr *message = (struct nlmsghdr *)batch; NLMSG_OK(message, left);
		     message = NLMSG_NEXT(message, left)) {
			const struct inet_diag_msg *socket = NLMSG_DATA(message);

			if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return;
			if (leaves_zone(socket))
				visit(socket, backlog);
		}
}

static struct backlog visit_connections(socket_visitor *visit)
{
	struct backlog backlog = {0};

	visit_family(AF_INET, visit, &backlog);
	visit_family(AF_INET6, visit, &backlog);
	return backlog;
}

static void count(const struct inet_diag_msg *socket, struct backlog *backlog)
{
	struct in6_addr from = address_of(socket, socket->id.idiag_src);
	struct in6_addr behind_gateway = address_from_ipv4(ALCOVE_NET_ZONE);

	backlog->bytes += socket->idiag_wqueue;
	backlog->is_for_gateway |=
		socket->idiag_wqueue && IN6_ARE_ADDR_EQUAL(&from, &behind_gateway);
}

static void reset(const struct inet_diag_msg *socket, struct backlog *backlog)
{
	int kernel = ask_kernel(
		SOCK_DESTROY, 0,
		(struct inet_diag_req_v2){.sdiag_family = socket->idiag_family, .id = socket->id});

	(void)backlog;
	scope_close(&kernel);
}

static void reset_if_sending(const struct inet_diag_msg *socket, struct backlog *backlog)
{
	if (socket->idiag_wqueue)
		reset(socket, backlog);
}

void network_reset_connections(void)
{
	if (has_tcp_sockets())
		visit_connections(reset);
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

	struct backlog backlog = visit_connections(count);
	uint64_t least = backlog.bytes;
	/* The sum of the pauses, since the clock also runs while dom0 holds the zone up. */
	int stalled_ms = 0;

	if (backlog.is_for_gateway)
		tell_gateway();
	for (int pause_ms = 1; backlog.bytes; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
		stalled_ms = backlog.bytes < least ? 0 : stalled_ms + pause_ms;
		least = MIN(least, backlog.bytes);
		if (stalled_ms > (backlog.is_for_gateway ? GATEWAY_PATIENCE_MS : PATIENCE_MS)) {
			visit_connections(reset_if_sending);
			return;
		}
		poll(NULL, 0, pause_ms);
		backlog = visit_connections(count);
	}
}
