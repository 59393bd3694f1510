/*
 * A zone outlives an upgrade, and the VMM of 9a54a07 sends its frames on the link. For such a zone
 * the stack runs in a jailed process of its own.
 */
#ifndef ALCOVE_GATEWAY_ADAPTER_H
#define ALCOVE_GATEWAY_ADAPTER_H

#include <sys/types.h>

#include "base/error.h"

/* Gives that process GATEWAY_FD_LINK, and returns the broker's end of a link to it. */
int adapter_start(uid_t uid, struct error *error);

#endif
