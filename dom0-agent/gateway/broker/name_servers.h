/*
 * The name servers in the text of a resolv.conf. c-ares reads that file only as it makes a channel,
 * and one that it made in the jail would have no /dev/urandom for its queries' IDs.
 */
#ifndef ALCOVE_GATEWAY_BROKER_NAME_SERVERS_H
#define ALCOVE_GATEWAY_BROKER_NAME_SERVERS_H

#include <stddef.h>

#include "policy/prefix.h"

#define NAME_SERVERS_MAX 8

/* The places past the count are zero. */
struct name_servers {
	size_t count;
	struct in6_addr each[NAME_SERVERS_MAX];
};

/* With none, it is the one on loopback, as resolv.conf(5) says. */
struct name_servers name_servers_parse(const char *text);

#endif
