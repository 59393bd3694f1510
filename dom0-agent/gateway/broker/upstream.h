/* The gateway's own queries, to dom0's name servers. A callback may come before the call returns.
 */
#ifndef ALCOVE_GATEWAY_BROKER_UPSTREAM_H
#define ALCOVE_GATEWAY_BROKER_UPSTREAM_H

/* What replaces ares_query() is newer than Debian 12. */
#define CARES_NO_DEPRECATED
#include <ares.h>

#include "gateway/broker/dns_message.h"

/* Before the jail. */
int upstream_open(struct error *error);

/* Of both families, and from the hosts file first. */
void upstream_find_addresses(const char *name, ares_addrinfo_callback done, void *owner);

/* The message is NULL if no server gave one. */
typedef void upstream_callback(void *owner, const uint8_t *message, size_t length);

/*
 * A name and a type go out once in DNS_TTL_SECONDS, whatever comes back, so that a zone cannot
 * spell with a run of types.
 */
void upstream_find_records(const char *name, uint16_t type, upstream_callback *done, void *owner);

/* Does what is due, and returns the milliseconds until more may be, or INT_MAX. */
int upstream_tick(void);

#endif
