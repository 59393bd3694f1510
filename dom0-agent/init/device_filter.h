/* Keeps a workload that may make device nodes from opening the zone's disks through them. */
#ifndef ALCOVE_INIT_DEVICE_FILTER_H
#define ALCOVE_INIT_DEVICE_FILTER_H

#include "lib/error.h"

/* Leaves the cgroup with the memory devices (null, zero, random and so on) and terminals. */
int device_filter_attach(int cgroup, struct error *error);

#endif
