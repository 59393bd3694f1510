#include "agent/features/network/ports.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "agent/host/processes.h"
#include "agent/model/egress.h"
#include "agent/zone/store.h"
#include "base/fd_passing.h"
#include "base/memory.h"
#include "base/scope.h"
#include "protocol/oci_bundle.h"

struct parked_ports {
	struct ports ports;
	int set; /* a copy of what ports_watch() has returned, or -1 */
};

static int bind_port(const struct published_port *port, uint16_t number)
{
	union endpoint end = endpoint_make(&port->address, number);
	bool is_udp = port->inside.is_udp;
	scoped_fd int fd =
		socket(end.any.sa_family,
		       (is_udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* For UDP, reuse would let two zones share a port. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){!is_udp}, sizeof(int));
	if (end.any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
	if (fd < 0 || bind(fd, &end.any, sizeof(end)) || (!is_udp && listen(fd, SOMAXCONN)))
		return -1;
	return take_fd(&fd);
}

/* A port that was chosen before is kept if it can be, since clients have been told of it. */
static int open_port(const struct published_port *port, uint16_t *chosen, struct error *error)
{
	int fd = *chosen ? bind_port(port, *chosen) : -1;

	for (unsigned int number = port->first; fd < 0 && number <= port->last; number++)
		fd = bind_port(port, (uint16_t)number);
	if (fd < 0)
		return error_from_errno(error, "cannot publish %u on port %u%s of %s",
					port->inside.zone_port, port->first,
					port->last > port->first ? " or the rest of its range" : "",
					address_format(&port->address).text);
	if (!port->first || port->first < port->last)
		*chosen = endpoint_own_port(fd);
	return fd;
}

/* Its stand-in listens on every port of the addresses that the engine gave it. */
static int add_containers_own(pid_t stand_in, struct ports *ports, struct error *error)
{
	scoped_fd int process = pidfd_open(stand_in, 0);
	int fd = process < 0 ? -1 : pidfd_getfd(process, OCI_CALLERS_FD, 0);

	if (fd < 0)
		return error_from_errno(error, "cannot take the calls to the container's address");
	ports->each[ports->count] = (struct gateway_port){GATEWAY_PORT_AS_DIALLED, false};
	ports->fds[ports->count++] = fd;
	return 0;
}

static int bind_all(struct zone *zone, struct ports *ports, struct error *error)
{
	struct published_ports wanted = egress_list_ports(zone->config);

	if (zone->config->engine.listening_pid)
		return add_containers_own((pid_t)zone->config->engine.listening_pid, ports, error);
	for (size_t i = 0; i < wanted.count; i++) {
		uint16_t *chosen = &zone->status.host_ports[i], before = *chosen;
		int fd = open_port(&wanted.each[i], chosen, error);

		if (fd < 0)
			return -1;
		ports->each[ports->count] = wanted.each[i].inside;
		ports->fds[ports->count++] = fd;
		/* A start stores the status anyway. */
		if (*chosen != before && status_has_workload(&zone->status))
			store_commit_status(zone);
	}
	return 0;
}

int ports_open(struct zone *zone, struct ports *ports, struct error *error)
{
	if (!zone->parked)
		return bind_all(zone, ports, error);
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
	struct published_ports wanted = egress_list_ports(config);

	for (int fd; processes_await_answer(gateway) &&
		     fd_passing_receive(gateway, &(char){0}, 1, &fd, 1) == 1;) {
		if (fd < 0 || ports->count == wanted.count) {
			scope_close(&fd);
			return ports->count == wanted.count;
		}
		ports->each[ports->count] = wanted.each[ports->count].inside;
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
