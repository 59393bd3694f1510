/*
 * The client's end of a call to another host: the stock ssh, running "alcove dial" there. Calls
 * share one connection through ssh's own multiplexing. relay.c has the other end, and the protocol.
 */
#ifndef ALCOVE_CLI_REMOTE_SSH_H
#define ALCOVE_CLI_REMOTE_SSH_H

#include <sys/types.h>

#include "base/json.h"

/*
 * Returns a socket once the relay is ready to carry that, so after a failure nothing has been done.
 * ssh lasts until ssh_end(), or as long as the calling thread.
 */
int ssh_dial(const char *carry, pid_t *ssh, struct error *error);
void ssh_end(pid_t ssh);

/* After the request: these stand in for its descriptor. A folder goes as an archive. */
int ssh_upload(int socket, int fd, struct error *error);
int ssh_download(int socket, int fd, struct error *error);

/* Has the host's own command run a verb, and returns its exit code. */
int ssh_delegate(const cJSON *words, struct error *error);

#endif
