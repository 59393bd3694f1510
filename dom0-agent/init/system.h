/* The state of the zone's kernel as a whole. */
#ifndef ALCOVE_INIT_SYSTEM_H
#define ALCOVE_INIT_SYSTEM_H

#include <alcove/init.h>
#include <stdbool.h>

#include "base/error.h"

#define SYSTEM_CGROUPS "/cgroup"

/* All that can be done before anything is known of the workload. It must not read boot_id. */
int system_prepare(struct error *error);

/*
 * Of the whole zone, which is off at first: its averaging and the kernel's other chores keep waking
 * each other, every two seconds for ever. A cgroup's own stops when its processes sleep.
 */
void system_measure_pressure(bool is_wanted);

int system_wake(const struct alcove_wake *wake, struct error *error);

/* NAME=VALUE, with dots in the name. */
int system_set_sysctl(const char *setting, struct error *error);

void system_step_clock(int64_t step_ns);
/* Steps it only forwards, since that time is stale by its journey. */
void system_catch_up(uint64_t realtime_ns);

/* Frees the file cache in the background, clean pages first. */
void system_trim(void);

#endif
