/* The digests that a token carries, which are taken outside the zone. */
#ifndef ALCOVE_AGENT_IDENTITY_MEASURE_H
#define ALCOVE_AGENT_IDENTITY_MEASURE_H

#include "agent/zone.h"
#include "base/digest.h"

/*
 * Leaves in *kernel_fd the very bytes that were measured, to be booted: the supplied kernel if it
 * was -1, and otherwise a copy that the file's owner cannot change.
 */
int measure_kernel(int *kernel_fd, struct digest *digest, struct error *error);

/* The rest need the zone's lock. These two keep a run's kernel digest for the next agent. */
int measure_save_kernel(const struct zone *zone, const struct digest *digest, struct error *error);
int measure_load_kernel(const struct zone *zone, struct digest *digest, struct error *error);

/* The policy in force, as one line to be freed, which is the same for all that mean the same. */
char *measure_policy_text(const struct zone *zone, struct error *error);

#endif
