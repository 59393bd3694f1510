/* What the agent asks of a gateway, and the expiry of the authority that it gave. */
#ifndef ALCOVE_GATEWAY_ORDERS_H
#define ALCOVE_GATEWAY_ORDERS_H

void orders_open(void);

/* As upstream_tick(). */
int orders_tick(void);

#endif
