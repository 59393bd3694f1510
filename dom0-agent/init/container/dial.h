/* Joins a process's standard input and output to a server on the zone's loopback. */
#ifndef ALCOVE_INIT_CONTAINER_DIAL_H
#define ALCOVE_INIT_CONTAINER_DIAL_H

#include <stdint.h>

#include "base/error.h"

int dial_connect(uint16_t port, struct error *error);

/* Returns once the server has closed: 0 if all that it sent has been passed on. */
int dial_relay(int server);

#endif
