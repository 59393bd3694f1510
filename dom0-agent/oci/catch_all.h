/*
 * Listeners that take TCP connections to any port in the engine's network namespace, where none of
 * the zone's servers is. The socket that is accepted has the port that its caller dialled.
 */
#ifndef ALCOVE_OCI_CATCH_ALL_H
#define ALCOVE_OCI_CATCH_ALL_H

#include "base/error.h"

enum catch_all_kind {
	CATCH_LOCALHOST, /* 127.0.0.1, which an engine dials to forward a port */
	CATCH_OWN_ADDRESSES,
	CATCH_KINDS,
};

/* Returns the listener, which serves the caller's namespace until this process ends. */
int catch_all_listen(enum catch_all_kind kind, struct error *error);

#endif
