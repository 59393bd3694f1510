#include "gateway/broker/proxy.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "base/encoding.h"
#include "base/memory.h"
#include "base/scope.h"
#include "gateway/broker/broker.h"

#define MAX_ANSWER_BYTES 8192

static union endpoint proxy;

int proxy_locate(struct error *error)
{
	const struct gateway_site *site = &broker.settings.site;
	struct addrinfo *found;

	if (!site->proxy_port)
		return 0;

	int status = getaddrinfo(site->proxy_host, NULL, NULL, &found);

	if (status)
		return error_set(error, EHOSTUNREACH, "cannot find the proxy %s: %s",
				 site->proxy_host, gai_strerror(status));

	struct in6_addr address = endpoint_address(found->ai_addr);

	proxy = endpoint_make(&address, site->proxy_port);
	freeaddrinfo(found);
	return 0;
}

const union endpoint *proxy_for(const struct destination *destination)
{
	return broker.settings.site.proxy_port && policy_is_public(destination) ? &proxy : NULL;
}

bool proxy_ask(int fd, const struct destination *destination)
{
	const char *credentials = broker.settings.site.proxy_credentials;
	scoped_memory char *encoded = base64_encode_text(credentials);
	struct address_text address = address_format(&destination->address);
	const char *host = destination->has_address ? address.text : destination->name;
	scoped_memory char *request = memory_printf(
		"CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n%s%s%s\r\n", host, destination->port,
		host, destination->port, *credentials ? "Proxy-Authorization: Basic " : "", encoded,
		*credentials ? "\r\n" : "");

	return send(fd, request, strlen(request), MSG_NOSIGNAL) == (ssize_t)strlen(request);
}

/* Only peeks at first, because the server's own first bytes may follow the answer. */
int proxy_read_answer(int fd)
{
	char answer[MAX_ANSWER_BYTES];
	ssize_t length = recv(fd, answer, sizeof(answer), MSG_PEEK);

	if (length <= 0)
		return length && errno == EAGAIN ? 0 : -1;

	const char *end = memmem(answer, (size_t)length, "\r\n\r\n", 4);

	if (!end)
		return length < (ssize_t)sizeof(answer) ? 0 : -1;
	length = recv(fd, answer, (size_t)(end - answer) + 4, 0);
	return length > 12 && !memcmp(answer, "HTTP/1.", 7) && !memcmp(answer + 8, " 2", 2) ? 1
											    : -1;
}
