/*
 * The stack's network namespace. It has no way out, and every IPv4 address is local to it, so that
 * libslirp's connect() to any address can be met by a listener of our own.
 */
#ifndef ALCOVE_GATEWAY_STACK_NAMESPACE_H
#define ALCOVE_GATEWAY_STACK_NAMESPACE_H

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Moves the process there, and into its jail. */
int namespace_enter(uid_t uid, struct error *error);

/* These sockets never block, or are -1. The namespace keeps the last listener, for the next call.
 */
int namespace_listen(uint32_t address, uint16_t port);
void namespace_stop_listening(void);
int namespace_connect(uint32_t source, uint32_t address, uint16_t port);

#endif
