/*
 * traffic serve | traffic ADDRESS. The client prints, on one line, KiB a second down and up, and
 * requests a second on one connection and on a new one each. It is timed by its own clock.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"

#define PORT 5001
#define BULK_BYTES (16 << 20)
#define SMALL_BYTES 128
#define REQUESTS 300
#define CONNECTIONS 60

/* Each request is this, then so many bytes; the answer is so many. */
struct order {
	uint32_t bytes_up, bytes_down;
};

static struct sockaddr_in address = {.sin_family = AF_INET};
static char buffer[128 << 10];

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

	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 16) ||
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

/* Returns how many requests a second were answered. */
static double ask(struct order order, int connections, int requests_on_each)
{
	uint64_t start_ns = clock_read_ns(CLOCK_MONOTONIC);

	for (int connection = 0; connection < connections; connection++) {
		int fd = undelayed(socket(AF_INET, SOCK_STREAM, 0));

		if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
			err(1, "cannot connect");
		for (int request = 0; request < requests_on_each; request++) {
			if (write(fd, &order, sizeof(order)) != sizeof(order))
				err(1, "the connection broke");
			move(fd, order.bytes_up, 1);
			move(fd, order.bytes_down, 0);
		}
		close(fd);
	}
	return 1e9 * connections * requests_on_each /
	       (double)(clock_read_ns(CLOCK_MONOTONIC) - start_ns);
}

int main(int argc, char **argv)
{
	const struct order small = {0, SMALL_BYTES};

	address.sin_port = htons(PORT);
	if (argc == 2 && !strcmp(argv[1], "serve"))
		serve();
	if (argc != 2 || !inet_aton(argv[1], &address.sin_addr))
		errx(2, "usage: traffic serve | traffic ADDRESS");
	/* Starts the gateway, and has the emulator translate every path. */
	ask((struct order){1 << 20, 1 << 20}, 3, 1);
	printf("%.0f ", ask((struct order){0, BULK_BYTES}, 1, 1) * BULK_BYTES / 1024);
	printf("%.0f ", ask((struct order){BULK_BYTES, 1}, 1, 1) * BULK_BYTES / 1024);
	printf("%.1f ", ask(small, 1, REQUESTS));
	printf("%.1f\n", ask(small, CONNECTIONS, 1));
	return 0;
}
