/*
 * What can be asked of a zone's VMM: signals, pauses, and the one way in which a run is ended,
 * whatever asked for it. Every function needs the zone's lock, and all but the first three let go
 * of it while they wait, so the zone may have changed, or been removed, by the time that they
 * return.
 */
#ifndef ALCOVE_AGENT_ZONE_CONTROL_H
#define ALCOVE_AGENT_ZONE_CONTROL_H

#include "agent/zone/zone.h"

/* These fail with EBUSY, and say what to do about it. */
int control_require_live(const struct zone *zone, struct error *error);
int control_require_running(const struct zone *zone, struct error *error);

/* Sends a request, and returns the descriptor for vmm_receive(). This one needs no lock. */
int control_send(const struct zone *zone, const struct vmm_request *request, int stream_fd,
		 const struct spec *spec, struct error *error);

/* Asks the zone's VMM. stream_fd may be -1, and spec NULL. */
int control_call(struct zone *zone, const struct vmm_request *request, int stream_fd,
		 const struct spec *spec, struct vmm_reply *reply, struct error *error);

int control_signal(struct zone *zone, uint32_t process, int signal, struct error *error);

int control_set_paused(struct zone *zone, bool is_paused, struct error *error);

/* Keeps the restart policy from undoing what a user is about to do. */
void control_note_user_stop(struct zone *zone);

/*
 * Has the VMM end the run, if there is one (see VMM_END), and returns once that is recorded.
 * It fails only to say, with ECANCELED, that the zone's flush was cut short.
 */
int control_end(struct zone *zone, enum vmm_reason reason, uint32_t flags, struct error *error);

/* The same, after the signal has had grace_ms to do it (for ever, if that is -1). */
int control_stop(struct zone *zone, int signal, int grace_ms, uint32_t flags, struct error *error);

/* control_end() for the agent's own reasons. Only the status tells of a flush that was cut. */
void control_destroy(struct zone *zone);

/* Kills the run's helpers at once. Nothing is flushed or delivered. */
void control_abort(struct zone *zone);

#endif
