#include "agent/ports.h"

#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

/* Cuts the text at the last such character, and returns what followed it, or NULL. */
static char *cut_last(char *text, char separator)
{
	char *found = strrchr(text, separator);

	if (found)
		*found++ = '\0';
	return found;
}

static int parse_address(char *text, struct in6_addr *address, struct error *error)
{
	struct prefix prefix;
	size_t length = strlen(text);

	if (*text == '[' && text[length - 1] == ']') {
		text[length - 1] = '\0';
		text++;
	}
	if (prefix_parse(text, &prefix, error))
		return -1;
	*address = prefix.address;
	return 0;
}

int ports_parse_endpoint(const char *text, union endpoint *endpoint, struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", text);
	const char *port = cut_last(copy, ':');
	struct in6_addr address = address_from_ipv4(INADDR_LOOPBACK);
	uint16_t number;

	if ((port && parse_address(copy, &address, error)) ||
	    port_parse(port ?: copy, &number, error))
		return -1;
	*endpoint = endpoint_make(&address, number);
	return 0;
}

static int parse(const char *text, union endpoint *host, struct gateway_port *port,
		 struct error *error)
{
	scoped_memory char *copy = memory_printf("%s", text);
	const char *protocol = cut_last(copy, '/') ?: "tcp";
	const char *zone_port = cut_last(copy, ':');

	port->is_udp = !strcmp(protocol, "udp");
	if (!zone_port || strchr(copy, '/') || (!port->is_udp && strcmp(protocol, "tcp") != 0))
		return error_set(error, EINVAL, "'%.100s' is not [IP:]HOSTPORT:PORT[/udp]", text);
	if (ports_parse_endpoint(copy, host, error) ||
	    port_parse(zone_port, &port->zone_port, error))
		return error_wrap(error, "'%.100s'", text);
	return 0;
}

int ports_check(const char *text, struct error *error)
{
	struct gateway_port port;
	union endpoint host;

	return parse(text, &host, &port, error);
}

static int open_one(const char *text, struct gateway_port *port, struct error *error)
{
	union endpoint host = {0};

	if (parse(text, &host, port, error))
		return -1;

	scoped_fd int fd =
		socket(host.any.sa_family,
		       (port->is_udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* For UDP, reuse would let two zones share a port. */
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){!port->is_udp}, sizeof(int));
	if (host.any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
	if (fd < 0 || bind(fd, &host.any, sizeof(host)) || (!port->is_udp && listen(fd, SOMAXCONN)))
		return error_from_errno(error, "cannot publish %s", text);
	return take_fd(&fd);
}

int ports_open(const cJSON *config, struct ports *ports, struct error *error)
{
	for (const cJSON *item = json_first(config, "publish"); item; item = item->next) {
		int fd = open_one(item->valuestring, &ports->each[ports->count], error);

		if (fd < 0)
			return -1;
		ports->fds[ports->count++] = fd;
	}
	return 0;
}

void ports_close(struct ports *ports)
{
	while (ports->count)
		close(ports->fds[--ports->count]);
}
