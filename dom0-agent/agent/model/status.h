/*
 * The part of a zone that changes, and the rules by which it does. The status is what users see and
 * what is stored, and its values are libvirt's. The phase is how far the agent is with the zone's
 * present run, and lives only in memory.
 */
#ifndef ALCOVE_AGENT_MODEL_STATUS_H
#define ALCOVE_AGENT_MODEL_STATUS_H

#include <libvirt/libvirt.h>

#include "agent/model/health.h"

#define BOOT_ID_BYTES 37

enum zone_state {
	ZONE_CREATED = VIR_DOMAIN_NOSTATE,
	ZONE_RUNNING = VIR_DOMAIN_RUNNING,
	ZONE_PAUSED = VIR_DOMAIN_PAUSED,
	ZONE_SHUTOFF = VIR_DOMAIN_SHUTOFF,
	ZONE_CRASHED = VIR_DOMAIN_CRASHED,
	ZONE_SUSPENDED = VIR_DOMAIN_PMSUSPENDED,
};

struct zone_status {
	enum zone_state state;
	pid_t vmm_pid;	    /* 0 unless it is live; not stored */
	int64_t runs;	    /* the number of the latest run */
	int64_t restarts;   /* by policy, since the last start by hand */
	int64_t backoff_ms; /* the wait before the latest of those */
	int64_t started_ms;
	bool is_stopped_by_user;
	bool is_restarting;	     /* it waits for backoff_ms to pass */
	char boot_id[BOOT_ID_BYTES]; /* of dom0, at the latest start */
	struct health health;
	/* For each published port that names no one port of dom0's, the one that it got, or 0. */
	uint16_t host_ports[GATEWAY_MAX_PUBLISHED];
	/* These describe the latest run once it has ended. */
	int64_t finished_ms;
	enum vmm_reason reason;
	int exit_code;
	char message[VMM_TEXT_BYTES];
};

/* Running or paused. */
bool status_is_live(const struct zone_status *status);
/* Those, or suspended. */
bool status_has_workload(const struct zone_status *status);
bool status_has_ended(const struct zone_status *status);
const char *status_state_name(enum zone_state state);

void status_begin_run(struct zone_status *status, const char *boot_id, int64_t now_ms);
void status_end_run(struct zone_status *status, const struct vmm_exit *exit);

/* To a user it stays the same run. The exit is the VMM's, whose text tells of a failure to resume.
 */
void status_suspend(struct zone_status *status, const struct vmm_exit *exit);
void status_resume(struct zone_status *status, const char *boot_id);

/* After a run: applies the config's restart policy, and sets is_restarting and backoff_ms. */
void status_plan_restart(struct zone_status *status, const struct zone_config *config);

/* Whether a zone that has ended is to start because dom0 has booted since its last run. */
bool status_starts_at_boot(const struct zone_status *status, enum restart_policy policy,
			   const char *boot_id);

/* Adds the members that "alcove inspect" shows. */
void status_describe(const struct zone_status *status, cJSON *object);

/* The name of its health, or NULL for a zone that has no check or has never run. */
const char *status_health_name(const struct zone_status *status, const struct zone_config *config);

/* The stored form. */
cJSON *status_encode(const struct zone_status *status);
int status_decode(const cJSON *object, struct zone_status *status, struct error *error);

/* Where a fork, or a zone from a snapshot, comes from. Any other's is all zeros. */
struct lineage {
	char parent[ZONE_ID_LENGTH + 1];
	int64_t founded_ms; /* when the first of its ancestors was created */
};

cJSON *lineage_encode(const struct lineage *lineage);
struct lineage lineage_decode(const cJSON *object);

enum run_phase {
	PHASE_IDLE,	/* there is no run */
	PHASE_STARTING, /* it is taking what it needs, and has no VMM yet */
	PHASE_RUNNING,
	PHASE_PAUSING, /* its VMM has yet to answer */
	PHASE_PAUSED,
	PHASE_RESUMING,
	PHASE_KILLED, /* the agent has killed its VMM, so nothing more is flushed */
};

enum run_event {
	RUN_BEGINS,
	RUN_HAS_VMM,	/* a new one, or one that is adopted */
	RUN_WAS_PAUSED, /* so says a VMM that is adopted */
	RUN_ASKS_PAUSE,
	RUN_ASKS_RESUME,
	RUN_VMM_AGREES,
	RUN_VMM_REFUSES,
	RUN_IS_KILLED,
	RUN_ENDS,
};

/* The only way for a phase to change. Returns false, and leaves it, if the event has no place. */
bool phase_step(enum run_phase *phase, enum run_event event);

#endif
