/* Tunnels through the operator's HTTP proxy (RFC 9110, "CONNECT"). */
#ifndef ALCOVE_GATEWAY_BROKER_PROXY_H
#define ALCOVE_GATEWAY_BROKER_PROXY_H

#include "gateway/broker/policy.h"

/* Looks the proxy up, if there is one. Before the jail. */
int proxy_locate(struct error *error);

/* Where to dial for a tunnel; NULL if the destination is reached directly. */
const union endpoint *proxy_for(const struct destination *destination);

bool proxy_ask(int fd, const struct destination *destination);

/* 1 once the tunnel is open, 0 until the answer is whole, -1 if it is refused. */
int proxy_read_answer(int fd);

#endif
