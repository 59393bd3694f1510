/* ALCOVE_HOST: which host's agent to drive. */
#ifndef ALCOVE_CLI_REMOTE_ADDRESS_H
#define ALCOVE_CLI_REMOTE_ADDRESS_H

#include <stdbool.h>

#include "base/error.h"

#define ADDRESS_VARIABLE "ALCOVE_HOST"

/* A part that was not given is empty. None can pass for an option, or mean anything to a shell. */
struct address {
	char user[256], host[256], port[6];
};

bool address_is_remote(void);

/* Takes ssh://[USER@]HOST[:PORT], with an IPv6 address in brackets. */
int address_parse(const char *text, struct address *address, struct error *error);

#endif
