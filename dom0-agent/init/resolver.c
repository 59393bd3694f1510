#include "init/resolver.h"

#include <alcove/network.h>
#include <arpa/nameser.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/byte_queue.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/watch.h"
#include "init/channel.h"
#include "init/port_alias.h"
#include "policy/prefix.h"

#define MAX_CALLERS 64
/* In an asker, above a caller's serial. Without it, the asker is a datagram's address and port. */
#define IS_CALLER (1ULL << 63)
#define RESERVED_PORTS "/proc/sys/net/ipv4/ip_local_reserved_ports"
/* One of those that are reserved. Port 53 stays free for a workload that is a name server. */
#define OWN_PORT 65053

struct caller {
	uint64_t asker; /* 0 while it is free */
	int fd;
	struct byte_queue input;
	unsigned int unanswered;
	bool has_finished;
};

static struct caller callers[MAX_CALLERS];
static int datagrams = -1, listener = -1;

static void report(uint64_t asker, const void *query, size_t length)
{
	struct alcove_lookup lookup = {.asker = asker, .is_stream = !!(asker & IS_CALLER)};

	lookup.length = (uint32_t)MIN(length, sizeof(lookup.query));
	memcpy(lookup.query, query, lookup.length);
	channel_report(ALCOVE_REPORT_LOOKUP, 0, &lookup, sizeof(lookup));
}

static void hear_datagram(void *unused, uint32_t events)
{
	union endpoint from = {0};
	char query[ALCOVE_LOOKUP_BYTES];
	ssize_t length =
		recvfrom(datagrams, query, sizeof(query), 0, &from.any, &(socklen_t){sizeof(from)});

	(void)unused, (void)events;
	if (length > 0)
		report((uint64_t)ntohl(from.v4.sin_addr.s_addr) << 16 | ntohs(from.v4.sin_port),
		       query, (size_t)length);
}

static void hang_up(struct caller *caller)
{
	/* A child that has yet to exec holds it too. */
	shutdown(caller->fd, SHUT_RDWR);
	watch_close(&caller->fd);
	byte_queue_clear(&caller->input);
	caller->asker = 0;
}

static void hear_caller(void *owner, uint32_t events)
{
	struct caller *caller = owner;
	struct byte_queue *input = &caller->input;
	char bytes[ALCOVE_LOOKUP_BYTES];
	ssize_t count = recv(caller->fd, bytes, sizeof(bytes), 0);

	(void)events;
	if (count > 0) {
		byte_queue_append(input, bytes, (size_t)count);
	} else if (!count && caller->unanswered) {
		caller->has_finished = true;
		watch_clear(caller->fd);
	} else if (!count || errno != EAGAIN) {
		hang_up(caller);
	}
	while (input->length >= NS_INT16SZ) {
		const uint8_t *framed = (const uint8_t *)byte_queue_front(input);
		size_t length = (size_t)(framed[0] << 8 | framed[1]);

		if (input->length < NS_INT16SZ + length)
			break;
		caller->unanswered++;
		report(caller->asker, framed + NS_INT16SZ, length);
		byte_queue_drop(input, NS_INT16SZ + length);
	}
}

/* The oldest gives way, so none needs a time-out. */
static void accept_caller(void *unused, uint32_t events)
{
	static uint64_t serial;
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct caller *oldest = callers;

	(void)unused, (void)events;
	if (fd < 0)
		return;
	for (size_t i = 1; i < MAX_CALLERS; i++)
		if (callers[i].asker < oldest->asker)
			oldest = &callers[i];
	if (oldest->asker)
		hang_up(oldest);
	*oldest = (struct caller){.asker = IS_CALLER | ++serial, .fd = fd};
	watch_set(fd, EPOLLIN, hear_caller, oldest);
}

static void answer_caller(struct caller *caller, const char *answer, size_t length)
{
	uint16_t prefix = htons((uint16_t)length);
	struct iovec parts[] = {{&prefix, sizeof(prefix)}, {(void *)answer, length}};

	if (writev(caller->fd, parts, 2) != (ssize_t)(sizeof(prefix) + length) ||
	    (!--caller->unanswered && caller->has_finished))
		hang_up(caller);
}

void resolver_take_answer(const char *payload, size_t length)
{
	uint64_t asker;

	if (length <= sizeof(asker))
		return;
	memcpy(&asker, payload, sizeof(asker));
	payload += sizeof(asker);
	length -= sizeof(asker);
	if (asker & IS_CALLER) {
		for (size_t i = 0; i < MAX_CALLERS; i++)
			if (callers[i].asker == asker)
				answer_caller(&callers[i], payload, length);
		return;
	}

	struct in6_addr address = address_from_ipv4((uint32_t)(asker >> 16));
	union endpoint to = endpoint_make(&address, (uint16_t)asker);

	sendto(datagrams, payload, length, 0, &to.any, sizeof(to));
}

static int open_socket(int type)
{
	struct in6_addr address = address_from_ipv4(ALCOVE_NET_RESOLVER);
	union endpoint own = endpoint_make(&address, OWN_PORT);
	scoped_fd int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, &own.any, sizeof(own)) ||
	    (type == SOCK_STREAM && listen(fd, MAX_CALLERS)))
		return -1;
	return take_fd(&fd);
}

/* What a name server sends to those never reaches the zone. */
static int reserve_ports(struct error *error)
{
	scoped_memory char *before = file_read_text(AT_FDCWD, RESERVED_PORTS, UINT16_MAX, error);

	if (!before)
		return -1;

	scoped_memory char *after = memory_printf("%d-%d%s%s", ALCOVE_NET_RESOLVER_FIRST_PORT,
						  UINT16_MAX, *before > ' ' ? "," : "", before);

	return file_write_text(AT_FDCWD, RESERVED_PORTS, after, error);
}

int resolver_open(struct error *error)
{
	if (listener >= 0)
		return 0;

	scoped_fd int udp = open_socket(SOCK_DGRAM), tcp = udp < 0 ? -1 : open_socket(SOCK_STREAM);

	if (tcp < 0)
		return error_from_errno(error, "cannot listen for Docker's resolver");
	if (reserve_ports(error) ||
	    port_alias_add(ALCOVE_NET_RESOLVER, NS_DEFAULTPORT, OWN_PORT, error))
		return -1;
	datagrams = take_fd(&udp);
	listener = take_fd(&tcp);
	watch_set(datagrams, EPOLLIN, hear_datagram, NULL);
	watch_set(listener, EPOLLIN, accept_caller, NULL);
	return 0;
}
