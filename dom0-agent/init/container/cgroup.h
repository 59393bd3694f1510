/* A container's cgroup, which init itself stays out of. */
#ifndef ALCOVE_INIT_CONTAINER_CGROUP_H
#define ALCOVE_INIT_CONTAINER_CGROUP_H

#include <sys/types.h>

#include "base/error.h"
#include "protocol/spec.h"

/*
 * Each returns the folder's descriptor. A new one has the usual limits, and is made ahead of its
 * container, because the first of them has the kernel patch its own code.
 */
int cgroup_create(uint32_t number, struct error *error);
int cgroup_open_of(pid_t pid, struct error *error);

/* Returns false while it still has processes. */
bool cgroup_remove(uint32_t number);

/* Writes the spec's ALCOVE_SPEC_CGROUP fields. */
int cgroup_write_files(int cgroup, const struct spec *spec, struct error *error);
void cgroup_signal(int cgroup, int signal_number);

int cgroup_configure(int cgroup, const struct spec *spec, struct error *error);

/*
 * Moves the caller, its only process, into a child of it. A cgroup that holds a process cannot
 * hand its controllers on to the containers of a nested engine.
 */
int cgroup_divide(int cgroup, struct error *error);

uint64_t cgroup_oom_kills(int cgroup);
struct alcove_usage cgroup_usage(int cgroup);

#endif
