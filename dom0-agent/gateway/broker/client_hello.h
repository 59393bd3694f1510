/* Finds the server name in the first bytes of a TLS connection (RFC 8446 and RFC 6066). */
#ifndef ALCOVE_GATEWAY_BROKER_CLIENT_HELLO_H
#define ALCOVE_GATEWAY_BROKER_CLIENT_HELLO_H

#include "policy/rule.h"

#define TLS_HANDSHAKE_RECORD 22

enum hello_result {
	HELLO_INCOMPLETE,
	HELLO_MALFORMED,
	HELLO_READ, /* the name is empty if there is none */
};

enum hello_result client_hello_read(const uint8_t *bytes, size_t length,
				    char name[HOST_NAME_BYTES]);

#endif
