#include "agent/features/network/door.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "agent/features/network/networks.h"
#include "base/memory.h"
#include "base/scope.h"

/* For which a caller may be kept from saying who it is. */
#define INTRODUCTION_SECONDS 120
#define DATAGRAM_BUFFER_BYTES (1 << 20)
/* A child that has yet to exec, or a gateway on its way out, may still have the last run's. */
#define BIND_TRIES 50
#define BIND_PAUSE_MS 10

static int bind_patiently(int fd, const union endpoint *end)
{
	for (int tries = 1; bind(fd, &end->any, sizeof(*end)); tries++) {
		if (errno != EADDRINUSE || tries == BIND_TRIES)
			return -1;
		poll(NULL, 0, BIND_PAUSE_MS);
	}
	return 0;
}

int door_open(struct zone *zone, struct error *error)
{
	uint32_t number = zone->door ? 0 : networks_door_of(zone->id);

	if (!number)
		return 0;

	union endpoint end = roster_door_endpoint(number);
	struct in6_addr address = endpoint_address(&end.any);
	scoped_fd int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	scoped_fd int datagrams = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	/* So a gateway accepts no caller that has yet to speak, and keeps no state for one. */
	setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){INTRODUCTION_SECONDS},
		   sizeof(int));
	setsockopt(datagrams, SOL_SOCKET, SO_RCVBUFFORCE, &(int){DATAGRAM_BUFFER_BYTES},
		   sizeof(int));
	if (listener < 0 || datagrams < 0 || bind_patiently(listener, &end) ||
	    bind_patiently(datagrams, &end) || listen(listener, SOMAXCONN))
		return error_from_errno(error, "cannot listen for its private networks at %s:%d",
					address_format(&address).text, ROSTER_DOOR_PORT);
	zone->door = memory_zeroed(sizeof(*zone->door));
	*zone->door = (struct door){take_fd(&listener), take_fd(&datagrams)};
	return 0;
}

void door_close(struct zone *zone)
{
	if (!zone->door)
		return;
	close(zone->door->listener);
	close(zone->door->datagrams);
	free(zone->door);
	zone->door = NULL;
}

int door_watch(struct zone *zone, int set, struct error *error)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (door_open(zone, error))
		return -1;
	if (zone->door && (epoll_ctl(set, EPOLL_CTL_ADD, zone->door->listener, &event) ||
			   epoll_ctl(set, EPOLL_CTL_ADD, zone->door->datagrams, &event)))
		return error_from_errno(error, "cannot watch for its peers");
	return 0;
}
