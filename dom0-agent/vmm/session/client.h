/*
 * The clients of a process, each at the end of a stream (protocol/stream.h).
 *
 * A stream's socket has a buffer of several MiB, of which only the start is used while the process
 * lives. The rest takes what is still on its way when it dies, so the VMM never waits for a client.
 */
#ifndef ALCOVE_VMM_CLIENT_H
#define ALCOVE_VMM_CLIENT_H

#include "vmm/session/process.h"

#define CLIENTS_PER_PROCESS 32

/* Takes over fd, unless it fails. */
int client_attach(struct process *process, int fd, uint32_t flags, struct error *error);

void clients_send(struct process *process, enum stream_type type, const void *bytes, size_t length);
bool clients_are_lagging(const struct process *process);
/* Whether its input ends when they are gone. */
bool clients_own_input(const struct process *process);
void clients_resume_input(struct process *process);
void clients_dismiss(struct process *process, const struct vmm_exit *exit);

#endif
