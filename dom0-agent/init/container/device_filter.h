/* Keeps a workload that may make device nodes from opening the zone's disks through them. */
#ifndef ALCOVE_INIT_CONTAINER_DEVICE_FILTER_H
#define ALCOVE_INIT_CONTAINER_DEVICE_FILTER_H

#include "protocol/spec.h"

/* Once, ahead of any container: the kernel takes a while to check and compile it. */
int device_filter_load(struct error *error);

/* Leaves the cgroup with the memory devices (null, zero, random and so on) and terminals. */
int device_filter_attach(int cgroup, struct error *error);
int device_filter_detach(int cgroup, struct error *error);

/* Also allows the spec's ALCOVE_SPEC_DEVICE fields. */
int device_filter_widen(int cgroup, const struct spec *spec, struct error *error);

#endif
