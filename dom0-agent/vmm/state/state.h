/*
 * Saves all that a VMM knows of its zone, and has a new VMM go on from that. A template, a fork and
 * a snapshot differ only in where the pages and vCPUs come from, and in whether any process has
 * been started. Clients, links and logs are not part of it. It all needs the machine's lock.
 */
#ifndef ALCOVE_VMM_STATE_STATE_H
#define ALCOVE_VMM_STATE_STATE_H

#include "vmm/session/session.h"

/* The machine is still. Its file servers are too afterwards, until state_release_servers(). */
int state_save(struct session *session, int fd, bool with_memory, struct error *error);
void state_release_servers(struct session *session);

/* For a machine that has all its devices, and has never run. Nothing runs yet afterwards. */
int state_load(struct session *session, int fd, enum vmm_origin origin, struct error *error);

/* Then starts its file servers, and shows the zone what the barrier had kept back. */
int state_resume(struct session *session, struct error *error);

/* See VMM_SUSPENSION. */
int state_spend(int fd, struct error *error);

#endif
