/* probe resolve NAME | udp ADDRESS PORT TEXT | udp-echo PORT. Built with musl, for its resolver. */
#include <err.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static struct addrinfo *find(const char *host, const char *port)
{
	struct addrinfo *found;

	if (getaddrinfo(host, port, NULL, &found))
		errx(1, "cannot find %s", host);
	return found;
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
		if (bind(fd, find("0.0.0.0", argv[2])->ai_addr, sizeof(peer)) ||
		    puts("ready") < 0 || fflush(stdout) ||
		    recvfrom(fd, text, sizeof(text) - 1, 0, (struct sockaddr *)&peer,
			     &(socklen_t){sizeof(peer)}) < 0 ||
		    sendto(fd, text, strlen(text), 0, (struct sockaddr *)&peer, sizeof(peer)) < 0)
			err(1, "udp-echo");
	} else {
		errx(2, "no such probe");
	}
	return puts(text) < 0;
}
