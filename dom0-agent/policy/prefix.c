#include "policy/prefix.h"

#include <alcove/network.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/scope.h"

#define MAX_DIGITS 5

/* -1 for anything but a few digits. */
static long small_number(const char *text)
{
	size_t length = strlen(text);

	if (!length || length > MAX_DIGITS || strspn(text, "0123456789") != length)
		return -1;
	return strtol(text, NULL, 10);
}

static bool bit_at(const struct in6_addr *address, uint32_t index)
{
	return address->s6_addr[index / 8] >> (7 - index % 8) & 1;
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *error)
{
	const char *slash = strchrnul(text, '/');
	scoped_memory char *address = memory_printf("%.*s", (int)(slash - text), text);
	struct in_addr ipv4;
	long offset = 0;

	if (inet_pton(AF_INET, address, &ipv4) == 1) {
		prefix->address = address_from_ipv4(ntohl(ipv4.s_addr));
		offset = PREFIX_IPV4_OFFSET;
	} else if (inet_pton(AF_INET6, address, &prefix->address) != 1) {
		return error_set(error, EINVAL, "'%.64s' is not an IP address", address);
	}
	long length = *slash ? small_number(slash + 1) : PREFIX_FULL_LENGTH - offset;

	if (length < 0 || length + offset > PREFIX_FULL_LENGTH)
		return error_set(error, EINVAL, "'%.64s' is not a prefix length from 0 to %ld",
				 slash + 1, PREFIX_FULL_LENGTH - offset);
	prefix->length = (uint32_t)(length + offset);
	for (uint32_t index = prefix->length; index < PREFIX_FULL_LENGTH; index++)
		if (bit_at(&prefix->address, index))
			return error_set(
				error, EINVAL,
				"%s has bits set beyond /%ld; write the range's first address",
				address, length);
	return 0;
}

bool prefix_contains(const struct prefix *prefix, const struct in6_addr *address)
{
	uint32_t whole_bytes = prefix->length / 8;

	if (memcmp(&prefix->address, address, whole_bytes) != 0)
		return false;
	for (uint32_t index = whole_bytes * 8; index < prefix->length; index++)
		if (bit_at(&prefix->address, index) != bit_at(address, index))
			return false;
	return true;
}

struct in6_addr address_from_ipv4(uint32_t ipv4)
{
	return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), htonl(ipv4)}};
}

uint32_t address_to_ipv4(const struct in6_addr *address)
{
	return ntohl(address->s6_addr32[3]);
}

bool address_is_routed(uint32_t ipv4)
{
	return ipv4 >> 24 != 0 && ipv4 >> 24 != IN_LOOPBACKNET && ipv4 < INADDR_UNSPEC_GROUP &&
	       (ipv4 & ALCOVE_NET_MASK) != ALCOVE_NET_NETWORK &&
	       ipv4 - ALCOVE_NET_STAND_IN_BASE >= ALCOVE_NET_STAND_IN_COUNT;
}

struct address_text address_format(const struct in6_addr *address)
{
	struct address_text result;

	if (IN6_IS_ADDR_V4MAPPED(address))
		inet_ntop(AF_INET, &address->s6_addr32[3], result.text, sizeof(result.text));
	else
		inet_ntop(AF_INET6, address, result.text, sizeof(result.text));
	return result;
}

struct address_text prefix_format(const struct prefix *prefix)
{
	struct address_text result = address_format(&prefix->address);
	uint32_t offset = IN6_IS_ADDR_V4MAPPED(&prefix->address) ? PREFIX_IPV4_OFFSET : 0;
	size_t used = strlen(result.text);

	if (prefix->length < PREFIX_FULL_LENGTH)
		(void)snprintf(result.text + used, sizeof(result.text) - used, "/%u",
			       prefix->length - offset);
	return result;
}

union endpoint endpoint_make(const struct in6_addr *address, uint16_t port)
{
	union endpoint endpoint = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};

	if (IN6_IS_ADDR_V4MAPPED(address)) {
		endpoint.v4.sin_family = AF_INET;
		endpoint.v4.sin_addr.s_addr = address->s6_addr32[3];
	} else {
		endpoint.v6.sin6_addr = *address;
	}
	return endpoint;
}

struct in6_addr endpoint_address(const struct sockaddr *endpoint)
{
	if (endpoint->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)endpoint)->sin6_addr;
	return address_from_ipv4(ntohl(((const struct sockaddr_in *)endpoint)->sin_addr.s_addr));
}

int port_parse(const char *text, uint16_t *port, struct error *error)
{
	long number = small_number(text);

	if (number < 1 || number > UINT16_MAX)
		return error_set(error, EINVAL, "'%.64s' is not a port from 1 to 65535", text);
	*port = (uint16_t)number;
	return 0;
}

uint16_t endpoint_own_port(int socket)
{
	union endpoint end = {0};

	getsockname(socket, &end.any, &(socklen_t){sizeof(end)});
	return ntohs(end.any.sa_family == AF_INET6 ? end.v6.sin6_port : end.v4.sin_port);
}
