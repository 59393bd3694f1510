/* The terminal that an engine gets. It is raw, since the real one is in the zone. */
#ifndef ALCOVE_OCI_CONSOLE_H
#define ALCOVE_OCI_CONSOLE_H

#include <alcove/init.h>

#include "base/error.h"

/* Sends the master to the socket, and returns the other end. */
int console_open(const char *socket_path, struct alcove_window window, struct error *error);

#endif
