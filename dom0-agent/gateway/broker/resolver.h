/* The zone's name server. Only an allowed name goes upstream, and only as a new query of ours. */
#ifndef ALCOVE_GATEWAY_BROKER_RESOLVER_H
#define ALCOVE_GATEWAY_BROKER_RESOLVER_H

#include "gateway/broker/askers.h"

askers_callback resolver_ask;

/* It comes whatever the outcome, and maybe before the call returns. */
typedef void resolver_callback(const char *name);

/* Looks up an allowed name for which the zone has only a stand-in, and binds that. */
void resolver_resolve(const char *name, resolver_callback *done);

#endif
