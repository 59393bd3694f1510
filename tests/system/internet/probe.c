/*
 * probe resolve NAME | udp ADDRESS PORT TEXT | udp-echo PORT | udp-whoami PORT | whoami PORT |
 * flood ADDRESS PORT | flood-client PORT | abort ADDRESS PORT | leave HOST PORT COUNT |
 * hang-up HOST PORT COUNT | hold HOST PORT COUNT | udp-many HOST PORT COUNT | ping HOST.
 * Built with musl, for its resolver.
 */
#include <err.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define STUCK_MS 1000

static struct addrinfo *find(const char *host, const char *port)
{
	struct addrinfo *found;

	if (getaddrinfo(host, port, NULL, &found))
		errx(1, "cannot find %s", host);
	return found;
}

static int dial(const char *host, const char *port)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(fd, find(host, port)->ai_addr, sizeof(struct sockaddr_in)))
		err(1, "connect");
	return fd;
}

static int serve(int type, const char *port)
{
	int fd = socket(AF_INET, type, 0);

	if (bind(fd, find("0.0.0.0", port)->ai_addr, sizeof(struct sockaddr_in)) ||
	    (type == SOCK_STREAM && listen(fd, 1)) || puts("ready") < 0 || fflush(stdout))
		err(1, "serve");
	return fd;
}

/* Writes until every buffer on the way is full, and says how much that was. */
static int flood(int fd)
{
	static const char zeroes[65536];
	long total = 0;

	while (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, STUCK_MS) > 0) {
		ssize_t sent = send(fd, zeroes, sizeof(zeroes), MSG_DONTWAIT);

		if (sent < 0)
			err(1, "flood");
		total += sent;
	}
	return close(fd) || printf("%ld\n", total) < 0;
}

/* Tells each client its address. */
static _Noreturn void tell_addresses(int type, const char *port)
{
	for (int server = serve(type, port);;) {
		struct sockaddr_storage storage;
		struct sockaddr *peer = (struct sockaddr *)&storage;
		socklen_t length = sizeof(storage);
		char text[64];
		int fd = type == SOCK_STREAM ? accept(server, peer, &length) : server;

		if (type == SOCK_DGRAM)
			recvfrom(fd, text, sizeof(text), 0, peer, &length);
		if (getnameinfo(peer, length, text, sizeof(text), NULL, 0, NI_NUMERICHOST) ||
		    sendto(fd, text, strlen(text), 0, peer, length) < 0)
			err(1, "whoami");
		if (fd != server)
			close(fd);
	}
}

/* Hears a byte on each connection, and closes none. "leave" also hears its end. */
static int keep_many(const char *how, const char *host, const char *port, long count)
{
	for (char byte; count--;) {
		int fd = dial(host, port);

		if (read(fd, &byte, 1) != 1 || (!strcmp(how, "leave") && read(fd, &byte, 1)) ||
		    (!strcmp(how, "hang-up") && shutdown(fd, SHUT_WR)))
			err(1, "%s", how);
	}
	return 0;
}

/* Without privileges. Unlike busybox's, it ends at a refusal. */
static int ping(const char *host)
{
	int fd = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP);
	struct icmphdr echo = {.type = ICMP_ECHO};

	if (connect(fd, find(host, NULL)->ai_addr, sizeof(struct sockaddr_in)) ||
	    write(fd, &echo, sizeof(echo)) < 0 || read(fd, &echo, sizeof(echo)) < 0)
		err(1, "ping");
	return puts("answered") < 0;
}

static int exchange_many(const char *host, const char *port, long count)
{
	const struct addrinfo *server = find(host, port);

	for (char byte; count--;) {
		int fd = socket(AF_INET, SOCK_DGRAM, 0);

		if (connect(fd, server->ai_addr, server->ai_addrlen) || write(fd, "?", 1) != 1 ||
		    read(fd, &byte, 1) != 1 || close(fd))
			err(1, "udp-many");
	}
	return 0;
}

int main(int argc, char **argv)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct sockaddr_in peer;
	char text[64] = "";

	if (argc == 3 && !strcmp(argv[1], "resolve")) {
		struct addrinfo *host = find(argv[2], NULL);

		getnameinfo(host->ai_addr, host->ai_addrlen, text, sizeof(text), NULL, 0,
			    NI_NUMERICHOST);
	} else if (argc == 5 && !strcmp(argv[1], "udp")) {
		if (connect(fd, find(argv[2], argv[3])->ai_addr, sizeof(peer)) ||
		    send(fd, argv[4], strlen(argv[4]), 0) < 0 ||
		    recv(fd, text, sizeof(text) - 1, 0) < 0)
			err(1, "udp");
	} else if (argc == 3 && !strcmp(argv[1], "udp-echo")) {
		fd = serve(SOCK_DGRAM, argv[2]);
		if (recvfrom(fd, text, sizeof(text) - 1, 0, (struct sockaddr *)&peer,
			     &(socklen_t){sizeof(peer)}) < 0 ||
		    sendto(fd, text, strlen(text), 0, (struct sockaddr *)&peer, sizeof(peer)) < 0)
			err(1, "udp-echo");
	} else if (argc == 3 && !strcmp(argv[1], "whoami")) {
		tell_addresses(SOCK_STREAM, argv[2]);
	} else if (argc == 3 && !strcmp(argv[1], "udp-whoami")) {
		tell_addresses(SOCK_DGRAM, argv[2]);
	} else if (argc == 4 && !strcmp(argv[1], "flood")) {
		return flood(dial(argv[2], argv[3]));
	} else if (argc == 3 && !strcmp(argv[1], "flood-client")) {
		return flood(accept(serve(SOCK_STREAM, argv[2]), NULL, NULL));
	} else if (argc == 5 && (!strcmp(argv[1], "leave") || !strcmp(argv[1], "hang-up") ||
				 !strcmp(argv[1], "hold"))) {
		return keep_many(argv[1], argv[2], argv[3], strtol(argv[4], NULL, 10));
	} else if (argc == 3 && !strcmp(argv[1], "ping")) {
		return ping(argv[2]);
	} else if (argc == 5 && !strcmp(argv[1], "udp-many")) {
		return exchange_many(argv[2], argv[3], strtol(argv[4], NULL, 10));
	} else if (argc == 4 && !strcmp(argv[1], "abort")) {
		fd = dial(argv[2], argv[3]);
		return write(fd, "half", 4) < 0 ||
		       setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
				  sizeof(struct linger));
	} else {
		errx(2, "no such probe");
	}
	return puts(text) < 0;
}
