#include "agent/features/network/ports.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "agent/host/processes.h"
#include "agent/model/egress.h"
#include "base/fd_passing.h"
#include "base/memory.h"
#include "base/scope.h"

struct parked_ports {
	struct ports ports;
	int set; /* a copy of what ports_watch() has returned, or -1 */
};

static int open_port(const char *text, struct gateway_port *port, struct error *error)
{
	union endpoint end = {0};

	if (egress_parse_port(text, &end, port, error))
		return -1;

	scoped_fd int fd =
		socket(end.any.sa_family,
		       (port->is_udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* For UDP, reuse would let two zones share a port. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){!port->is_udp}, sizeof(int));
	if (end.any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
	if (fd < 0 || bind(fd, &end.any, sizeof(end)) || (!port->is_udp && listen(fd, SOMAXCONN)))
		return error_from_errno(error, "cannot publish %s", text);
	return take_fd(&fd);
}

static int bind_all(const struct zone_config *config, struct ports *ports, struct error *error)
{
	for_each(text, config->publish) {
		int fd = open_port(*text, &ports->each[ports->count], error);

		if (fd < 0)
			return -1;
		ports->fds[ports->count++] = fd;
	}
	return 0;
}

int ports_open(struct zone *zone, struct ports *ports, struct error *error)
{
	if (!zone->parked)
		return bind_all(zone->config, ports, error);
	*ports = zone->parked->ports;
	zone->parked->ports.count = 0;
	ports_unpark(zone);
	return 0;
}

void ports_close(struct ports *ports)
{
	while (ports->count)
		close(ports->fds[--ports->count]);
}

static void park(struct zone *zone, const struct ports *ports)
{
	ports_unpark(zone);
	zone->parked = memory_zeroed(sizeof(*zone->parked));
	*zone->parked = (struct parked_ports){*ports, -1};
}

static bool receive_ports(const struct zone_config *config, int gateway, struct ports *ports)
{
	struct error ignored;
	union endpoint end;

	for (int fd; processes_await_answer(gateway) &&
		     fd_passing_receive(gateway, &(char){0}, 1, &fd, 1) == 1;) {
		if (fd < 0 || ports->count == config->publish.count) {
			scope_close(&fd);
			return ports->count == config->publish.count;
		}
		egress_parse_port(config->publish.each[ports->count], &end,
				  &ports->each[ports->count], &ignored);
		ports->fds[ports->count++] = fd;
	}
	return false;
}

bool ports_park(struct zone *zone, int gateway)
{
	struct gateway_request request = {GATEWAY_PROTOCOL_VERSION, GATEWAY_PARK, 0};
	struct ports ports = {0};

	if (gateway < 0)
		return true;
	pthread_mutex_unlock(&zone->lock);

	bool has_stopped = send(gateway, &request, sizeof(request), MSG_NOSIGNAL) > 0 &&
			   receive_ports(zone->config, gateway, &ports);

	pthread_mutex_lock(&zone->lock);
	if (has_stopped)
		park(zone, &ports);
	else
		ports_close(&ports);
	return has_stopped;
}

int ports_watch(struct zone *zone, struct error *error)
{
	struct epoll_event event = {.events = EPOLLIN};
	scoped_fd int set = epoll_create1(EPOLL_CLOEXEC);
	struct ports ports = {0};

	if (ports_open(zone, &ports, error)) {
		ports_close(&ports);
		return -1;
	}
	park(zone, &ports);
	zone->parked->set = fcntl(set, F_DUPFD_CLOEXEC, 0);
	for (uint32_t i = 0; i < ports.count; i++)
		if (epoll_ctl(set, EPOLL_CTL_ADD, ports.fds[i], &event))
			return error_from_errno(error, "cannot watch its ports");
	return take_fd(&set);
}

/* A set forgets a descriptor that is closed, so what wakes the watcher must stay open. */
static int always_readable = -1;

static void make_always_readable(void)
{
	always_readable = eventfd(1, EFD_CLOEXEC);
}

void ports_unpark(struct zone *zone)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct parked_ports *parked = zone->parked;

	if (!parked)
		return;
	if (parked->set >= 0) {
		pthread_once(&once, make_always_readable);
		epoll_ctl(parked->set, EPOLL_CTL_ADD, always_readable,
			  &(struct epoll_event){.events = EPOLLIN});
	}
	scope_close(&parked->set);
	ports_close(&parked->ports);
	free(parked);
	zone->parked = NULL;
}
