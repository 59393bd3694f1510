/*
 * The stack's network namespace. It has no way out, and every IPv4 address is local to it, so that
 * libslirp's connect() to any address can be met by a listener of our own.
 */
#ifndef ALCOVE_GATEWAY_STACK_ISLAND_H
#define ALCOVE_GATEWAY_STACK_ISLAND_H

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Moves the process there, and into its jail. */
int island_enter(uid_t uid, struct error *error);

/* These sockets never block, or are -1. The island keeps the last listener, for the next call. */
int island_listen(uint32_t address, uint16_t port);
void island_stop_listening(void);
int island_connect(uint32_t source, uint32_t address, uint16_t port);

#endif
