/*
 * Stands for Docker's name server at ALCOVE_NET_RESOLVER, over UDP and TCP. Each query is reported
 * to the VMM as it is, and an order brings the answer.
 */
#ifndef ALCOVE_INIT_RESOLVER_H
#define ALCOVE_INIT_RESOLVER_H

#include <stddef.h>

#include "base/error.h"

/* Does nothing the second time. */
int resolver_open(struct error *error);

/* The payload of ALCOVE_ORDER_ANSWER. */
void resolver_take_answer(const char *payload, size_t length);

#endif
