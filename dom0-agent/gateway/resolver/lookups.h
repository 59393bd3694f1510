/*
 * Puts a zone's queries to a name server that runs as root. That server gets a query that is built
 * here, from a checked name and a type. Its answer goes back as it came.
 */
#ifndef ALCOVE_GATEWAY_RESOLVER_LOOKUPS_H
#define ALCOVE_GATEWAY_RESOLVER_LOOKUPS_H

#include <netinet/in.h>
#include <stdbool.h>

/* Beyond that, the oldest fails. So none needs a time-out. */
#define LOOKUPS_MAX 128

/* Adds the link (protocol/resolver.h) to the process's watches. */
void lookups_open(int link, struct sockaddr_in server);

/* False once the link has closed. */
bool lookups_go_on(void);

#endif
