/* TLS between a socket and a lane. OpenSSL sees only queues, so it never waits to write. */
#ifndef ALCOVE_GATEWAY_INTERCEPTOR_TLS_END_H
#define ALCOVE_GATEWAY_INTERCEPTOR_TLS_END_H

#include <openssl/ssl.h>

#include "gateway/broker/relay.h"
#include "gateway/interceptor/session.h"

struct tls_end {
	SSL *ssl;
	struct relay_end *socket;
	struct lane *lane;
	struct byte_queue sealed; /* for the socket */
	bool is_ready;		  /* the handshake is over */
	bool has_failed;	  /* TLS has, or the socket */
	bool has_said_goodbye;
	bool is_shut; /* nothing more will be sent */
	bool is_deaf; /* because nothing can be */
};

void tls_end_begin(struct tls_end *end, SSL_CTX *context, struct relay_end *socket,
		   struct lane *lane);

/* Whether the socket may have bytes, and the lane has room for them. */
bool tls_end_wants_to_receive(const struct tls_end *end);

/* Reads the socket once, and returns how many bytes came. */
size_t tls_end_receive(struct tls_end *end, size_t allowance);

/* Goes on with the handshake, or fills the lane. */
void tls_end_decrypt(struct tls_end *end);

/* Takes from the lane once the socket has taken the last. Returns whether it did. */
bool tls_end_encrypt(struct tls_end *end);

/* Writes to the socket once, and returns how many bytes went. */
size_t tls_end_send(struct tls_end *end, size_t allowance);

void tls_end_clear(struct tls_end *end);

#endif
