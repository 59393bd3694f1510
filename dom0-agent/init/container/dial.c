#include "init/container/dial.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/file.h"
#include "base/scope.h"
#include "policy/prefix.h"

int dial_connect(uint16_t port, struct error *error)
{
	const struct in6_addr loopbacks[] = {address_from_ipv4(INADDR_LOOPBACK),
					     IN6ADDR_LOOPBACK_INIT};

	for (size_t i = 0; i < ARRAY_LENGTH(loopbacks); i++) {
		union endpoint server = endpoint_make(&loopbacks[i], port);
		scoped_fd int fd = socket(server.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (!connect(fd, &server.any, sizeof(server)))
			return take_fd(&fd);
	}
	return error_set(error, ECONNREFUSED, "nothing listens on port %u of localhost", port);
}

static int copy(int from, int to)
{
	char bytes[65536];
	ssize_t count;

	while ((count = read(from, bytes, sizeof(bytes))) > 0)
		if (file_write_fd(to, bytes, (size_t)count))
			return -1;
	return (int)count;
}

int dial_relay(int server)
{
	pid_t sender = fork();

	if (sender < 0)
		return -1;
	if (!sender)
		_exit(copy(STDIN_FILENO, server) || shutdown(server, SHUT_WR));

	int result = copy(server, STDOUT_FILENO);

	kill(sender, SIGKILL);
	waitpid(sender, NULL, 0);
	return result;
}
