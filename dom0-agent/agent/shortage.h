/*
 * The agent's part when the host runs short. A thread watches the pool while zones could use it
 * up, and does what pressure.h decides. Starts are refused while the pool or the disk is down to
 * its reserve, and a file of ballast keeps room for the agent's records even if root fills the
 * disk.
 */
#ifndef ALCOVE_AGENT_SHORTAGE_H
#define ALCOVE_AGENT_SHORTAGE_H

#include "base/error.h"

/* Before any record is written. */
void shortage_start(void);

/* After a run has been admitted or adopted. */
void shortage_watch(void);

/* Before a start, with no lock held: waits for as long as cache is on its way back to the pool. */
void shortage_await_memory(void);

/* Fails with ENOMEM, as admission does. */
int shortage_check_disk(struct error *error);

#endif
