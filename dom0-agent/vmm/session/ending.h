/*
 * The one way in which a run ends, whoever asks: init kills the workload, passes its last output
 * on, flushes the disks and sees sent bytes off, for as long as that makes progress (patience.h).
 * A zone that will not is destroyed, and its exit says so.
 */
#ifndef ALCOVE_VMM_ENDING_H
#define ALCOVE_VMM_ENDING_H

#include "vmm/session/session.h"

/*
 * The exit will have that reason, or with 0 the workload's own. flags are VMM_DISPOSABLE and
 * VMM_URGENT, which a later call can add.
 */
void ending_begin(struct session *session, enum vmm_reason reason, uint32_t flags);

/* Init has reported the end of the main process. This returns if the log still waits for room. */
void ending_conclude(struct session *session, enum vmm_reason reason, uint32_t code,
		     const char *text);

/* Ends a zone that cannot go on, at once. EFAULT is a dry pool, and the rest are the zone's. */
_Noreturn void ending_fail(struct session *session, const struct error *error);

/* For a signal handler that then exits. It only writes the record, and takes no lock. */
void ending_record_own_death(const struct session *session, const char *cause);

/* For a zone that is held, and whose state is safe. */
_Noreturn void ending_suspend(struct session *session);

/* For each turn of the main loop. It also gives up on a boot that makes no progress. */
void ending_tick(struct session *session);

/* Sets how long the zone's own time may pass, with nothing done, until its command has started. */
void ending_await_boot(struct session *session, uint64_t limit_ms);

/* Ends the run in this way on SIGTERM, as when dom0 shuts down. Call it before the jail. */
int ending_heed_signals(struct session *session, struct error *error);

#endif
