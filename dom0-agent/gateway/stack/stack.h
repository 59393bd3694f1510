/* The process that turns a zone's frames into streams and datagrams. It can reach no network. */
#ifndef ALCOVE_GATEWAY_STACK_STACK_H
#define ALCOVE_GATEWAY_STACK_STACK_H

#include <sys/types.h>

#include "base/error.h"

/* Returns only if it cannot start. Exits when the broker does. */
int stack_run(int link_fd, int broker_fd, uid_t uid, struct error *error);

#endif
