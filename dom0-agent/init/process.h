/*
 * The processes that the VMM has ordered, from their start until their end is reported. An end is
 * reported only after the process's output has been sent, and the first container's only after the
 * disks are flushed, so the VMM may destroy the zone as soon as it hears of it.
 */
#ifndef ALCOVE_INIT_PROCESS_H
#define ALCOVE_INIT_PROCESS_H

#include "init/container/container.h"

/* With the container's own spec, this is its main process. Reports a failure itself. */
void process_start(struct container *container, uint32_t number, const struct spec *spec);
void process_report_failure(uint32_t number, const struct error *error);

/* Both ignore a process that has gone. */
void process_signal(uint32_t number, int signal_number);
void process_resize(uint32_t number, const struct alcove_window *window);

/* Lets a process go that ALCOVE_SPEC_HOLD has kept waiting. */
int process_release(uint32_t number, struct error *error);

void processes_reap(void);

/* Reports each process that has ended. Returns how long the caller may sleep in ms, or -1. */
int processes_settle(void);

/* Returns once it has built its container and started, or has failed. */
void process_await_start(uint32_t number);

/* Whether one may be freezing and thawing the workload, to settle its review mounts. */
bool processes_may_freeze(void);

/* Ends the run. With drops_disk, the zone's own disk is then not flushed. */
void processes_kill(bool drops_disk);

/* Until init has to act on a process by itself. */
uint64_t processes_ms_to_deadline(void);

#endif
