/* The zone's name server. Only an allowed name goes upstream, and only as a new query of ours. */
#ifndef ALCOVE_GATEWAY_BROKER_RESOLVER_H
#define ALCOVE_GATEWAY_BROKER_RESOLVER_H

#include "gateway/broker/askers.h"

askers_callback resolver_ask;

#endif
