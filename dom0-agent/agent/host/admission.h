/*
 * Decides whether the host has room for a run, and gives each run a slot, and so a uid, of its own.
 * Starts are refused while the pool or the disk is down to its reserve. A file of ballast keeps
 * room for the agent's records even if root fills the disk.
 */
#ifndef ALCOVE_AGENT_HOST_ADMISSION_H
#define ALCOVE_AGENT_HOST_ADMISSION_H

#include "agent/host/settings.h"
#include "agent/model/types.h"

/* Before any record is written. */
void admission_start(void);

/* Refuses a size that this host could not give even when idle. */
int admission_check_size(struct zone_size size, const struct alcove_host_info *info,
			 struct error *error);

/* How much of the pool must be free for a start. */
uint64_t admission_needed_bytes(uint64_t pool_bytes, const struct settings *settings);

/* Fails with ENOMEM, like the next. */
int admission_check_disk(struct error *error);

/* Returns a slot, or fails with ENOMEM if the host is full. */
int admission_enter(struct zone_size size, const struct alcove_host_info *info,
		    const struct settings *settings, struct error *error);

/* Counts a run that an earlier agent admitted. */
void admission_resume(int slot, uint64_t memory_bytes);

void admission_leave(int slot);

/* Refuses every later run. */
void admission_close(void);

/* The sum of the sizes of all runs. */
uint64_t admission_committed_bytes(void);

#endif
