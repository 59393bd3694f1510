/* Messages that carry descriptors over a Unix socket. */
#ifndef ALCOVE_BASE_FD_PASSING_H
#define ALCOVE_BASE_FD_PASSING_H

#include <stddef.h>
#include <sys/types.h>

#define FD_PASSING_MAX 8

/* Like send(), but never raises SIGPIPE. */
ssize_t fd_passing_send(int socket, const void *data, size_t length, const int *fds, size_t count);

/*
 * Like recv(). Fills all count places of fds, with -1 where nothing came; the descriptors are
 * close-on-exec. Too many of them, or too long a datagram, fails with EMSGSIZE and leaves none.
 */
ssize_t fd_passing_receive(int socket, void *data, size_t length, int *fds, size_t count);

#endif
