/*
 * How a zone's runs begin and end, and what follows. A start walks the table of what a run holds,
 * and launches a VMM. When that process ends, for whatever reason, one function gives all of it
 * back, records the end, and removes or restarts the zone if it asks for that. Every function needs
 * the zone's lock.
 */
#ifndef ALCOVE_AGENT_LIFECYCLE_RUN_H
#define ALCOVE_AGENT_LIFECYCLE_RUN_H

#include "agent/features/holding.h"
#include "agent/zone/store.h"

/*
 * Comes before each run_begin(), and waits without the lock: for copies to end, and for what the
 * launch needs. Fails if the zone was removed meanwhile. Someone else may have started it.
 */
int run_await_turn(struct zone *zone, const struct start *start, struct error *error);

/* Needs a zone with no run. After a failure, nothing is held and the status is as it was. */
int run_begin(struct zone *zone, struct start *start, struct error *error);

/*
 * Waits, without the lock, until the command has started. If it cannot, this returns once the run
 * has ended. With no answer to wait for, it returns at once.
 */
int run_await_start(struct zone *zone, struct start *start, struct error *error);

/* For a zone whose status is live: takes over its VMM, and that one's pidfd. */
void run_adopt(struct zone *zone, int pidfd, const struct labelled_zone *seen);

/* For one whose VMM ended while no agent ran. */
void run_conclude_lost(struct zone *zone);

/* For a zone with no run, which was to start: its restart policy may try again. */
void run_note_failed_start(struct zone *zone, const struct error *error);

/* Starts the zone after status.backoff_ms, unless status.is_restarting is cleared meanwhile. */
void run_schedule_restart(struct zone *zone);

/* Needs a zone with no run. */
int run_remove_zone(struct zone *zone, enum store_removal removal, struct error *error);

/* The same, for a zone that asked for it; a failure is logged. */
void run_auto_remove(struct zone *zone);

/* For a suspended zone that a new agent has loaded. */
void run_rest(struct zone *zone);

/* Ends a suspended zone's run without resuming it, so that what it had not synced is lost. */
int run_drop_suspension(struct zone *zone, struct error *error);

#endif
