/*
 * One run of a zone, as the world outside sees it: its processes, their clients, and its end.
 * Everything in this folder needs the machine's lock.
 */
#ifndef ALCOVE_VMM_SESSION_H
#define ALCOVE_VMM_SESSION_H

#include "lib/spool.h"
#include "lib/vmm.h"
#include "vmm/cpu/vcpus.h"

struct session {
	struct machine *machine;
	struct vcpus *vcpus;
	struct zone_log_writer *log; /* or NULL */
	int exit_fd;		     /* or -1 */
	/* Monotonic times; 0 is none. */
	uint64_t deadline_ms;
	uint64_t boot_deadline_ms;
	uint64_t usage_deadline_ms;
	uint64_t paused_at_ms;
	bool has_timed_out;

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

/* Records the end, tells everyone who waits, and exits, which destroys the zone. */
_Noreturn void session_end(struct session *session, enum vmm_reason reason, uint32_t code,
			   const char *text);
_Noreturn void session_end_timed_out(struct session *session);

/* The same for a failure: EFAULT is a dry pool, ENOSPC is dom0's disk, and the rest the zone's. */
_Noreturn void session_fail(struct session *session, const struct error *error);

#endif
