#include "gateway/stack/outlets.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"
#include "policy/prefix.h"

/* By descriptor. Two that share their ports are both widened, which does no harm. */
static struct outlet {
	bool is_open;
	uint16_t remote_port, zone_port;
} * outlets;

static int outlet_count;

static void reset_at_close(int fd, bool is_reset)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = is_reset},
		   sizeof(struct linger));
}

static struct outlet describe_inbound(int fd)
{
	struct sockaddr_in client = {0}, own = {0};

	getpeername(fd, (struct sockaddr *)&client, &(socklen_t){sizeof(client)});
	getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)});
	return (struct outlet){true, ntohs(client.sin_port), ntohs(own.sin_port)};
}

void outlets_add(int fd, const struct tuple *tuple)
{
	if (fd >= outlet_count)
		outlets = memory_resize(outlets, ((size_t)fd + 1) * sizeof(*outlets));
	while (outlet_count <= fd)
		outlets[outlet_count++] = (struct outlet){0};
	outlets[fd] = tuple ? (struct outlet){true, tuple->remote_port, tuple->zone_port}
			    : describe_inbound(fd);
	/* From the start, so that it also holds if this process is killed. */
	reset_at_close(fd, true);
}

/* libslirp shuts it down once it has written all that came before the zone's FIN. */
static bool is_complete(int fd)
{
	struct tcp_info info = {0};

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
	return info.tcpi_state == TCP_FIN_WAIT1 || info.tcpi_state == TCP_FIN_WAIT2 ||
	       info.tcpi_state == TCP_CLOSING || info.tcpi_state == TCP_LAST_ACK;
}

void outlets_remove(int fd)
{
	if (fd < 0 || fd >= outlet_count || !outlets[fd].is_open)
		return;
	outlets[fd].is_open = false;
	if (is_complete(fd))
		reset_at_close(fd, false);
}

/* The namespace's bound on a send buffer then takes over. */
static void widen(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){INT_MAX}, sizeof(int));
}

void outlets_widen(struct tuple tuple)
{
	for (int fd = 0; fd < outlet_count; fd++)
		if (outlets[fd].is_open && outlets[fd].remote_port == tuple.remote_port &&
		    outlets[fd].zone_port == tuple.zone_port)
			widen(fd);
}

void outlets_widen_all(void)
{
	for (int fd = 0; fd < outlet_count; fd++)
		if (outlets[fd].is_open)
			widen(fd);
}

/* A peer that answers as it reads would stop reading if nobody took its answers. */
static void discard_input(struct pollfd *outlet)
{
	ssize_t length = recv(outlet->fd, NULL, INT_MAX, MSG_TRUNC | MSG_DONTWAIT);

	if (length == 0 || (length < 0 && errno != EAGAIN))
		outlet->fd = -1;
}

void outlets_outlive_zone(int broker)
{
	scoped_memory struct pollfd *kept =
		memory_zeroed(((size_t)outlet_count + 1) * sizeof(*kept));
	size_t count = 0;

	kept[count++].fd = broker;
	for (int fd = 0; fd < outlet_count; fd++) {
		if (outlets[fd].is_open && is_complete(fd))
			kept[count++] = (struct pollfd){.fd = fd, .events = POLLIN};
		else if (outlets[fd].is_open)
			close(fd);
	}
	while (!kept[0].revents) {
		poll(kept, count, -1);
		for (size_t i = 1; i < count; i++)
			if (kept[i].revents)
				discard_input(&kept[i]);
	}
}
