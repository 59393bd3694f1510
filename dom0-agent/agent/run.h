/* How a zone's runs begin and end, and what follows. Every function needs the zone's lock. */
#ifndef ALCOVE_AGENT_RUN_H
#define ALCOVE_AGENT_RUN_H

#include "agent/launch.h"
#include "agent/store.h"

/*
 * Comes before each run_begin(), and waits without the lock: for errands to end, and for what the
 * launch needs. Fails if the zone was removed meanwhile. Someone else may have started it.
 */
int run_await_turn(struct zone *zone, bool is_errand, int client_fd, struct error *error);

/* Needs a zone with no active run. Returns a descriptor for run_await_start(), to be closed. */
int run_begin(struct zone *zone, const struct launch *launch, struct error *error);

/*
 * Waits, without the lock, until the command has started. If it cannot, this returns once the run
 * has ended, and exit_code has the run's.
 */
int run_await_start(struct zone *zone, int answer, int *exit_code, struct error *error);

/* Whether that run is the active one, and its VMM has not ended. */
bool run_goes_on(const struct zone *zone, uint64_t serial);

/* Takes over a VMM that is running, and its pidfd. */
int run_adopt(struct zone *zone, int pidfd, int slot, struct error *error);

/* Records the end of a run whose VMM is gone, then removes or restarts the zone if it asks for it.
 */
void run_conclude(struct zone *zone);

/* For a zone with no active run, which was to start: its restart policy may try again. */
void run_note_failed_start(struct zone *zone, const struct error *error);

/* Starts the zone after status.backoff_ms, unless status.is_restarting is cleared meanwhile. */
void run_schedule_restart(struct zone *zone);

/* Shows the status to listings, and stores it. Returns false if it could not be stored. */
bool run_commit_status(struct zone *zone);

/* Needs a zone with no active run. */
int run_remove_zone(struct zone *zone, enum store_removal removal, struct error *error);

/* The same, for a zone that asked for it; a failure is logged. */
void run_auto_remove(struct zone *zone);

#endif
