/*
 * One run of a zone, as the world outside sees it: its processes, their clients, and its end.
 * Everything in this folder needs the machine's lock.
 */
#ifndef ALCOVE_VMM_SESSION_H
#define ALCOVE_VMM_SESSION_H

#include "protocol/spool.h"
#include "protocol/vmm.h"
#include "vmm/cpu/vcpus.h"
#include "vmm/session/patience.h"

struct wall_clock {
	int timer;
	uint64_t asked_ns; /* monotonic; 0 unless init owes an answer */
	bool has_stepped;  /* with that question */
	int64_t correction_ns;
	unsigned int looks_left;
};

struct session {
	struct machine *machine;
	struct vcpus *vcpus;
	struct zone_log_writer *log; /* or NULL */
	int exit_fd;		     /* or -1 */
	bool is_log_durable;
	bool is_log_full; /* dom0 has no room for it, so output is held */
	bool is_paused;
	/* Monotonic times; 0 is none. */
	uint64_t deadline_ms;
	uint64_t usage_deadline_ms;
	uint64_t log_retry_ms;
	uint64_t log_sync_ms;
	int nudge; /* an eventfd while is_nudged */
	bool is_nudged;
	atomic_bool is_log_syncing;

	/* ending.c */
	struct patience patience;
	enum vmm_reason asked_reason;
	bool is_urgent;
	struct vmm_exit verdict; /* init's report; its reason is 0 until then */
	int signals;

	/* wall_clock.c */
	struct wall_clock clock;

	/* orders.c */
	struct vsock_connection channel;
	struct byte_queue reports;
	struct byte_queue held_orders; /* until init is ready */
	bool is_template;	       /* init is to get no orders at all */
	bool is_init_ready;
	bool has_started;
	struct alcove_usage usage;
	struct spool spool;
	uint64_t adjustments_sent, adjustments_answered;

	/* issuer.c */
	bool has_identity;
	int issuer;		    /* the identity link, or -1 while no agent is there */
	struct byte_queue question; /* until it is answered */

	/* process.c */
	LIST_HEAD(, process) processes;
	unsigned int process_count;
	uint32_t last_process;

	/* control.c */
	int listener;
	int launch_answer; /* -1 once it is given */
	LIST_HEAD(, request) requests;
	unsigned int request_count;
};

/* How long the main loop may sleep, or -1; and what it does each time that it wakes. */
int session_timeout_ms(const struct session *session);
void session_tick(struct session *session);

void session_set_paused(struct session *session, bool is_paused);

/* Returns false if dom0 has no room for it now. Held output is then offered again at a tick. */
bool session_log(struct session *session, enum stream_type stream, const char *bytes,
		 size_t length);

/*
 * Records the end, tells everyone who waits, and exits, which destroys the zone. A zone that can
 * still run goes by way of ending.h.
 */
_Noreturn void session_end(struct session *session, enum vmm_reason reason, uint32_t code,
			   const char *text);

/* The same for a failure: EFAULT is a dry pool, and the rest are the zone's. */
_Noreturn void session_fail(struct session *session, const struct error *error);

#endif
