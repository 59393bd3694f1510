/*
 * Measures the kernel that a zone boots. Its token carries the digest, which is taken outside the
 * zone.
 */
#ifndef ALCOVE_AGENT_HOST_KERNEL_H
#define ALCOVE_AGENT_HOST_KERNEL_H

#include "base/digest.h"

/*
 * Leaves in *kernel_fd the very bytes that were measured, to be booted: the supplied kernel if it
 * was -1, and otherwise a copy that the file's owner cannot change.
 */
int kernel_measure(int *kernel_fd, struct digest *digest, struct error *error);

#endif
