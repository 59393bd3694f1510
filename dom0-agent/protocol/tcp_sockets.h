/* The connected TCP sockets of the caller's network namespace, as sock_diag(7) tells of them. */
#ifndef ALCOVE_PROTOCOL_TCP_SOCKETS_H
#define ALCOVE_PROTOCOL_TCP_SOCKETS_H

#include <netinet/in.h>

#include <linux/inet_diag.h>

typedef void tcp_sockets_visitor(const struct inet_diag_msg *socket, void *context);

/* These return 0, or -1 with errno. */
int tcp_sockets_visit(tcp_sockets_visitor *visit, void *context);

/* Whoever holds it. One that has gone already is no failure. */
int tcp_sockets_reset(const struct inet_diag_msg *socket);

#endif
