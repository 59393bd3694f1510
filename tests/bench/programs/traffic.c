/*
 * traffic ADDRESS PORT serve|MEASURE... The client's measures are MiB "down" and "up",
 * "requests" on one connection, and "connections" with one request each.
 * traffic ADDRESS PORT hold|crowd COUNT: a server and a client for that many idle connections.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/array.h"
#include "measure.h"

#define BULK_MIB 2
#define SMALL_BYTES 128
#define CROWD_BATCH 50
#define SPARE_FDS 100

/* Each request is this, then so many bytes; the answer is so many. */
struct order {
	uint32_t bytes_up, bytes_down;
};

static struct sockaddr_in address = {.sin_family = AF_INET};
static char buffer[128 << 10];
static int connection;

static void move(int fd, size_t bytes, int is_sent)
{
	while (bytes) {
		size_t step = bytes < sizeof(buffer) ? bytes : sizeof(buffer);
		ssize_t done = is_sent ? write(fd, buffer, step) : read(fd, buffer, step);

		if (done <= 0)
			err(1, "the connection broke");
		bytes -= (size_t)done;
	}
}

static int undelayed(int fd)
{
	if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
		err(1, "socket");
	return fd;
}

static int listen_as_daemon(int backlog)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, backlog) || daemon(0, 0))
		err(1, "cannot listen");
	return listener;
}

static _Noreturn void serve(void)
{
	int listener = listen_as_daemon(16);
	struct order order;

	for (;;) {
		int fd = undelayed(accept(listener, NULL, NULL));

		while (recv(fd, &order, sizeof(order), MSG_WAITALL) == sizeof(order)) {
			move(fd, order.bytes_up, 0);
			move(fd, order.bytes_down, 1);
		}
		close(fd);
	}
}

static void dial(void)
{
	connection = undelayed(socket(AF_INET, SOCK_STREAM, 0));
	if (connect(connection, (struct sockaddr *)&address, sizeof(address)))
		err(1, "cannot connect");
}

static void allow_descriptors(unsigned long count)
{
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){count + SPARE_FDS, count + SPARE_FDS}))
		err(1, "cannot have %lu descriptors", count);
}

static _Noreturn void hold(unsigned long count)
{
	allow_descriptors(count);
	for (int listener = listen_as_daemon(SOMAXCONN); count; count--)
		(void)accept(listener, NULL, NULL);
	for (;;)
		pause();
}

/* Some at a time, or it would take minutes under emulation. */
static _Noreturn void crowd(unsigned long count)
{
	struct pollfd batch[CROWD_BATCH];

	allow_descriptors(count);
	for (unsigned long done = 0; done < count; done += CROWD_BATCH) {
		for (int i = 0; i < CROWD_BATCH; i++) {
			batch[i] = (struct pollfd){socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0),
						   POLLOUT, 0};
			(void)connect(batch[i].fd, (struct sockaddr *)&address, sizeof(address));
		}
		for (int i = 0; i < CROWD_BATCH; i++)
			if (poll(&batch[i], 1, -1) != 1 || batch[i].revents != POLLOUT)
				errx(1, "connection %lu failed", done + i);
	}
	if (puts("connected") < 0 || fflush(stdout))
		err(1, "cannot write");
	for (;;)
		pause();
}

static void ask(struct order order)
{
	if (write(connection, &order, sizeof(order)) != sizeof(order))
		err(1, "the connection broke");
	move(connection, order.bytes_up, 1);
	move(connection, order.bytes_down, 0);
}

static unsigned int download(void)
{
	ask((struct order){0, BULK_MIB << 20});
	return BULK_MIB;
}

static unsigned int upload(void)
{
	ask((struct order){BULK_MIB << 20, 1});
	return BULK_MIB;
}

static unsigned int request(void)
{
	ask((struct order){0, SMALL_BYTES});
	return 1;
}

static unsigned int request_anew(void)
{
	close(connection);
	dial();
	return request();
}

static void take_measure(const char *name)
{
	static const struct {
		const char *name;
		unsigned int (*step)(void);
	} measures[] = {{"down", download},
			{"up", upload},
			{"requests", request},
			{"connections", request_anew}};

	for (size_t i = 0; i < ARRAY_LENGTH(measures); i++) {
		if (strcmp(name, measures[i].name) != 0)
			continue;
		dial();
		/* Starts the gateway, and has the emulator translate the path. */
		measures[i].step();
		measure_repeated(measures[i].step, NS_PER_SECOND);
		close(connection);
		return;
	}
	errx(2, "there is no measure called %s", name);
}

int main(int argc, char **argv)
{
	if (argc < 4 || !inet_aton(argv[1], &address.sin_addr))
		errx(2, "usage: traffic ADDRESS PORT serve|MEASURE...|hold COUNT|crowd COUNT");
	address.sin_port = htons((uint16_t)strtoul(argv[2], NULL, 10));
	if (!strcmp(argv[3], "serve"))
		serve();
	if (argc == 5 && (!strcmp(argv[3], "hold") || !strcmp(argv[3], "crowd")))
		(!strcmp(argv[3], "hold") ? hold : crowd)(strtoul(argv[4], NULL, 10));
	for (int i = 3; i < argc; i++)
		take_measure(argv[i]);
	return 0;
}
