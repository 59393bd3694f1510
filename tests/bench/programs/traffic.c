/*
 * traffic ADDRESS PORT serve|MEASURE... The client's measures are MiB "down" and "up",
 * "requests" on one connection, and "connections" with one request each.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "measure.h"

#define BULK_MIB 2
#define SMALL_BYTES 128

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

static _Noreturn void serve(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct order order;

	if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
	    bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 16) ||
	    daemon(0, 0))
		err(1, "cannot listen");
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
		errx(2, "usage: traffic ADDRESS PORT serve|MEASURE...");
	address.sin_port = htons((uint16_t)strtoul(argv[2], NULL, 10));
	if (!strcmp(argv[3], "serve"))
		serve();
	for (int i = 3; i < argc; i++)
		take_measure(argv[i]);
	return 0;
}
