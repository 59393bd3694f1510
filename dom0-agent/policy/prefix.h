/* IP addresses and ranges. IPv4 is held in its IPv6-mapped form, so one comparison serves both. */
#ifndef ALCOVE_POLICY_PREFIX_H
#define ALCOVE_POLICY_PREFIX_H

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define PREFIX_IPV4_OFFSET 96
#define PREFIX_FULL_LENGTH 128

struct prefix {
	struct in6_addr address;
	uint32_t length;
};

/* "10.0.0.0/8", "fd00::/8" or one address. Bits beyond the length must be zero. */
int prefix_parse(const char *text, struct prefix *prefix, struct error *error);
bool prefix_contains(const struct prefix *prefix, const struct in6_addr *address);

/* The IPv4 address is in the host's byte order. */
struct in6_addr address_from_ipv4(uint32_t ipv4);
uint32_t address_to_ipv4(const struct in6_addr *address);

/* Whether a zone would send a packet for it to the gateway, meaning that very address. */
bool address_is_routed(uint32_t ipv4);

struct address_text {
	char text[INET6_ADDRSTRLEN + 12];
};

struct address_text address_format(const struct in6_addr *address);
/* A single address has no length after it. */
struct address_text prefix_format(const struct prefix *prefix);

/* Either family's socket address. */
union endpoint {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

union endpoint endpoint_make(const struct in6_addr *address, uint16_t port);
struct in6_addr endpoint_address(const struct sockaddr *endpoint);

/* The port at a socket's own end, or 0. */
uint16_t endpoint_own_port(int socket);

/* From 1 to 65535, in digits alone. */
int port_parse(const char *text, uint16_t *port, struct error *error);

#endif
